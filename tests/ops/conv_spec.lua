require("tests.support.samples").describe "conv"
