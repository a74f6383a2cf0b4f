require("tests.support.samples").describe "training"
