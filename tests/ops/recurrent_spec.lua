require("tests.support.samples").describe("recurrent", {
  cells = "#rnn_cells",
  cell_variants = "#rnn_cells",
  RNN = "#rnn_layer",
  LSTM = "#lstm_layer",
  GRU = "#gru_layer",
  projection = "#lstm_projection",
  unroll = "#rnn_unroll",
  composition = "#rnn_cell_composition",
  conv_cells = "#conv_rnn_cells",
})
