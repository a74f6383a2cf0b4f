require("tests.support.samples").describe "create"
