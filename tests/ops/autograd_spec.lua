require("tests.support.samples").describe "autograd"
