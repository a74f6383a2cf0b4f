require("tests.support.samples").describe "elementwise"
