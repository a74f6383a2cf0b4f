/* The option check_overlap, on plans that are damaged for the purpose. */
#include "graph/execute.h"
#include "traced.h"

static wk_buffer *result_of(wk_plan *plan, int position) {
  const wk_step *step = &plan->steps.items[position];
  int operand = step->first_operand + step->operand_count - 1;
  return &plan->buffers.items[plan->operands.items[operand].buffer];
}

/* Each has the result of its second step moved to that of its first, and some bytes on. */
static const struct {
  const char *body;
  int shift;
  const char *message;
} DAMAGED[] = {
    {"local a = x:neg() return a:sigmoid() + a", 0, "sigmoid would write a result over input"},
    {"local a = x:neg() return x * a + a", 4 * LENGTH - 4, "mul would write a result over other"},
    {"return x:neg():softmax(1) + x", 0, "softmax would write a result over input"},
    /* The planner meant these two to coincide, but exactly. */
    {"return x:neg():sigmoid():softmax(1):softmax(1) + x", 4, "sigmoid would write a result over"},
    {"local a, b = x:neg(), x:abs() return a:copy_(b) + x", 0, "copy_ would write input over src"},
    {"local a = x:neg() return on('a', wick.sigmoid, a) + a", 0, "sigmoid would write a result"},
};

START_TEST(an_output_over_an_input_is_rejected) {
  wk_program *program = trace(DAMAGED[_i].body, "check_overlap = true");
  wk_plan *plan = plan_of(program);
  float result;
  result_of(plan, 1)->offset = result_of(plan, 0)->offset + DAMAGED[_i].shift;
  wk_free_run_states(plan);
  ck_assert_int_eq(run_on(ctx, program, 1, &result), WK_ERR_STATE);
  ck_assert_msg(strstr(wk_last_error(), DAMAGED[_i].message), "%s", wk_last_error());
  wk_program_release(program);
}

/* No plan can know that a host lends it the memory of a result that is to be refilled. */
START_TEST(so_is_a_reused_output_that_comes_back_as_borrowed_memory) {
  wk_program *program = trace("return x:sigmoid()", "check_overlap = true, reuse_outputs = true");
  static float zeros[LENGTH];
  wk_tensor *x, *y, *lent, *again;
  ASSERT_OK(wk_tensor_borrow(ctx, WK_FLOAT32, 1, (int64_t[]){LENGTH}, zeros, NULL, NULL, &x));
  ASSERT_OK(wk_program_run(ctx, program, &x, 1, &y, 1));
  ASSERT_OK(wk_tensor_borrow(ctx, WK_FLOAT32, 1, y->shape, y->data, NULL, NULL, &lent));
  ck_assert_int_eq(wk_program_run(ctx, program, &lent, 1, &again, 1), WK_ERR_STATE);
  ck_assert(strstr(wk_last_error(), "check_overlap") && *(float *)y->data == 0.5F);
  wk_tensor_release(lent);
  wk_tensor_release(y);
  wk_tensor_release(x);
  wk_program_release(program);
}

START_TEST(ops_in_place_and_deliberate_reuse_are_accepted) {
  wk_program *program = trace("return x:sigmoid_():neg():abs() + 1", "check_overlap = true");
  wk_plan *plan = plan_of(program);
  ck_assert_int_eq(result_of(plan, 0)->kind, WK_BUFFER_BOUND);
  ck_assert_int_eq(result_of(plan, 1)->offset, result_of(plan, 2)->offset);
  ck_assert(gives(ctx, program, 0, 1.5F));
  wk_program_release(program);
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, open_context, close_context);
  tcase_add_loop_test(tests, an_output_over_an_input_is_rejected, 0, WK_LENGTH(DAMAGED));
  tcase_add_test(tests, so_is_a_reused_output_that_comes_back_as_borrowed_memory);
  tcase_add_test(tests, ops_in_place_and_deliberate_reuse_are_accepted);
}
