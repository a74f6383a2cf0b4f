require("tests.support.samples").describe "reduce"
