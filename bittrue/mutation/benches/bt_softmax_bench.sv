// bt_softmax with the requantizer that it borrows for its products.
module bt_softmax_bench
  import bt_pkg::*;
#(
  parameter int unsigned Beat = 1
) (
  input  logic                  clk_i,
  input  logic                  rst_i,
  input  logic                  start_i,
  input  pass_t                 pass_i,
  input  logic                  ends_row_i,
  output logic                  hold_o,
  input  step_t                 step_i,
  input  logic [Beat-1:0][7:0]  bytes_i,
  output logic [Beat-1:0][7:0]  offsets_o,
  input  logic [Beat-1:0]       mask_i,
  input  logic                  ends_pixel_i,
  output logic                  keeps_o,
  input  logic [Beat-1:0][31:0] entries_i,
  input  logic [30:0]           first_factor_i,
  output logic [30:0]           multiplier_o,
  output logic [ShiftBits-1:0]  shift_o
);
  loan_t       loan;
  logic [47:0] product;
  logic [31:0] value_q;

  bt_softmax #(.Beat(Beat)) u_softmax (.*, .product_i(product), .loan_o(loan));

  assign multiplier_o = loan.takes_multiplier ? loan.multiplier : first_factor_i;
  assign shift_o      = loan.shift;
  always_ff @(posedge clk_i) value_q <= loan.takes_value ? loan.value : $urandom;

  bt_requant u_requant (
    .clk_i, .sum_i(value_q), .bias_i(loan.bias), .multiplier_i(multiplier_o), .shift_i(shift_o),
    .zero_point_i('0), .low_i('0), .high_i('0), .value_o(), .product_o(product)
  );
endmodule
