local samples = require "tests.support.samples"

samples.describe("optimizers", {
  Adadelta = "#adadelta",
  Adagrad = "#adagrad",
  Adam = "#adam",
  AdamW = "#adamw",
  Adamax = "#adamax",
  DPSGD = "#dpsgd",
  DecayedAdagrad = "#decayed_adagrad",
  EMA = "#ema",
  FTML = "#ftml",
  FTRL = "#ftrl",
  GroupAdagrad = "#group_adagrad",
  LAMB = "#lamb",
  LARS = "#lars",
  NAdam = "#nadam",
  RMSprop = "#rmsprop",
  SGD = "#sgd",
  Signum = "#signum",
  clip_by_norm = "#gradient_clipping",
  clipping = "#gradient_clipping",
  multipliers = "#parameter_groups",
  proximal = "#proximal",
  regularizers = "#regularisers",
  wrappers = "#optimizer_wrappers",
})

samples.describe("schedulers", {
  cosine = "#lr_cosine",
  decays = "#lr_decay",
  plateau = "#lr_plateau",
  steps = "#lr_step",
  warmup = "#lr_warmup",
})
