require("tests.support.samples").describe "dtypes"
