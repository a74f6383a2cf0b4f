require("tests.support.samples").describe "softmax"
