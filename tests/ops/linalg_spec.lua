require("tests.support.samples").describe "linalg"
