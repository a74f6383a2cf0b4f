require("tests.support.samples").describe "large_products"
