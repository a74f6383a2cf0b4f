require("tests.support.samples").describe "shape"
