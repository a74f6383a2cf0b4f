/* The gates over one float type. The includer defines T, SIGMOID, TANH and TYPED. */

static void TYPED(add_sigmoid)(T *restrict gate, const T *restrict input, int64_t n) {
  for (int64_t i = 0; i < n; i++) gate[i] = SIGMOID(gate[i] + input[i]);
}

static void TYPED(add_tanh)(T *restrict gate, const T *restrict input, int64_t n) {
  for (int64_t i = 0; i < n; i++) gate[i] = TANH(gate[i] + input[i]);
}

static void TYPED(add_relu)(T *restrict gate, const T *restrict input, int64_t n) {
  for (int64_t i = 0; i < n; i++) {
    T sum = gate[i] + input[i];
    gate[i] = sum < 0 ? 0 : sum;
  }
}

static void TYPED(lstm_state)(T *restrict h, T *restrict c, const T *restrict old_c,
                              const T *restrict gates, int64_t n) {
  for (int64_t i = 0; i < n; i++) {
    c[i] = gates[n + i] * old_c[i] + gates[i] * gates[2 * n + i];
    h[i] = gates[3 * n + i] * TANH(c[i]);
  }
}

static void TYPED(gru_state)(T *restrict h, T *restrict fresh, T *restrict hidden_part,
                             const T *restrict old_h, const T *restrict gates,
                             const T *restrict input, int64_t n) {
  for (int64_t i = 0; i < n; i++) {
    hidden_part[i] = fresh[i];
    fresh[i] = TANH(input[i] + gates[i] * hidden_part[i]);
    h[i] = (1 - gates[n + i]) * fresh[i] + gates[n + i] * old_h[i];
  }
}

/* The product with the hidden weights is already in `kept`, or in the state if nothing is kept. */
static void TYPED(forward)(const wk_recurrence *r, const wk_recurrence_data *step, int64_t earlier,
                           wk_range samples) {
  int64_t n = r->hidden;
  for (int64_t at = samples.begin * n; at < samples.end * n; at += n) {
    const T *input = (const T *)step->inputs + at * wk_gate_count(r->cell);
    T *h = (T *)step->states + at;
    if (r->cell == WK_CELL_TANH) TYPED(add_tanh)(h, input, n);
    if (r->cell == WK_CELL_RELU) TYPED(add_relu)(h, input, n);
    if (wk_kept_count(r->cell) == 0) continue;
    T *gates = (T *)step->kept + 4 * at;
    TYPED(add_sigmoid)(gates, input, 2 * n);
    if (r->cell == WK_CELL_GRU) {
      TYPED(gru_state)(h, gates + 2 * n, gates + 3 * n, h + earlier, gates, input + 2 * n, n);
      continue;
    }
    T *c = (T *)step->cells + at;
    TYPED(add_tanh)(gates + 2 * n, input + 2 * n, n);
    TYPED(add_sigmoid)(gates + 3 * n, input + 3 * n, n);
    TYPED(lstm_state)(h, c, c + earlier, gates, n);
  }
}

static void TYPED(add_row)(T *restrict sum, const T *restrict part, int64_t at, int64_t n) {
  for (int64_t i = 0; part && i < n; i++) sum[i] += part[at + i];
}

static void TYPED(plain_gradient)(T *restrict out, const T *restrict dh, const T *restrict h,
                                  int64_t n, bool is_relu) {
  for (int64_t i = 0; is_relu && i < n; i++) out[i] = h[i] <= 0 ? 0 : dh[i];
  for (int64_t i = 0; !is_relu && i < n; i++) out[i] = dh[i] * (1 - h[i] * h[i]);
}

/* The gradients of the gates before their activations, each a row of its own. */
static void TYPED(lstm_gradient)(T *restrict di, T *restrict df, T *restrict dg, T *restrict d_out,
                                 T *restrict dc, const T *restrict dh, const T *restrict gates,
                                 const T *restrict c, const T *restrict old_c, int64_t n) {
  for (int64_t i = 0; i < n; i++) {
    T in = gates[i], forget = gates[n + i], fresh = gates[2 * n + i], out = gates[3 * n + i];
    T shown = TANH(c[i]), total = dc[i] + dh[i] * out * (1 - shown * shown);
    di[i] = total * fresh * in * (1 - in);
    df[i] = total * old_c[i] * forget * (1 - forget);
    dg[i] = total * in * (1 - fresh * fresh);
    d_out[i] = dh[i] * shown * out * (1 - out);
    dc[i] = total * forget;
  }
}

static void TYPED(gru_gradient)(T *restrict dr, T *restrict dz, T *restrict dn,
                                T *restrict d_hidden_part, T *restrict dh, const T *restrict gates,
                                const T *restrict old_h, int64_t n) {
  for (int64_t i = 0; i < n; i++) {
    T reset = gates[i], keep = gates[n + i], fresh = gates[2 * n + i];
    dn[i] = dh[i] * (1 - keep) * (1 - fresh * fresh);
    dz[i] = dh[i] * (old_h[i] - fresh) * keep * (1 - keep);
    dr[i] = dn[i] * gates[3 * n + i] * reset * (1 - reset);
    d_hidden_part[i] = dn[i] * reset;
    dh[i] *= keep;
  }
}

static void TYPED(backward)(const wk_recurrence *r, const wk_recurrence_data *step, int64_t earlier,
                            wk_range samples) {
  int64_t n = r->hidden;
  for (int64_t at = samples.begin * n; at < samples.end * n; at += n) {
    T *dh = (T *)step->carried_state + at,
      *d = (T *)step->grad_inputs + at * wk_gate_count(r->cell);
    const T *h = (const T *)step->states + at;
    TYPED(add_row)(dh, step->grad_states, at, n);
    if (r->cell == WK_CELL_LSTM) {
      T *dc = (T *)step->carried_cell + at;
      const T *c = (const T *)step->cells + at, *gates = (const T *)step->kept + 4 * at;
      TYPED(add_row)(dc, step->grad_cells, at, n);
      TYPED(lstm_gradient)(d, d + n, d + 2 * n, d + 3 * n, dc, dh, gates, c, c + earlier, n);
    } else if (r->cell == WK_CELL_GRU) {
      T *hidden = (T *)step->grad_hidden_gates + 3 * at;
      const T *gates = (const T *)step->kept + 4 * at;
      TYPED(gru_gradient)(d, d + n, d + 2 * n, hidden + 2 * n, dh, gates, h + earlier, n);
      for (int64_t i = 0; i < 2 * n; i++) hidden[i] = d[i];
    } else {
      TYPED(plain_gradient)(d, dh, h, n, r->cell == WK_CELL_RELU);
    }
  }
}

#undef T
#undef SIGMOID
#undef TANH
#undef TYPED
