// Adds up a softmax's row, and finds the multiplier and the shift that divide by that total.
//
// As in gemmlowp, the total is normalized to h, from 1/2 up to 1, and e = 48/17 - 32/17 h is
// refined three times by e += e (1 - h e). The seven products are made by the first requantizer,
// which is idle meanwhile. Each takes a phase of ProductCycles, after two phases of normalizing.
// The factor is 2e, which is also the final multiplier, except in the first product, whose
// constant is the pass's own multiplier.
module bt_reciprocal
  import bt_pkg::*;
#(
  parameter int unsigned ProductCycles = 5  // from loan_o.value to product_i; at least 5
) (
  input  logic        clk_i,
  input  logic        rst_i,
  input  logic        enabled_i,
  input  logic        clear_i,
  input  logic        add_i,
  input  logic [22:0] term_i,
  input  logic        carry_i,
  input  logic        last_i,          // with the last add_i
  output logic        nearly_ready_o,  // two phases early, as the loops are far upstream
  input  logic [47:0] product_i,       // with 15 fraction bits
  output loan_t       loan_o
);
  localparam logic [30:0] FirstEstimate = 31'd1515870810;  // 48/17 in Q2.29
  localparam logic [5:0] MostPlaces = 6'd46;  // for a total of 29 bits

  logic unused_product;
  assign unused_product = ^product_i[12:0];

  logic [ProductCycles-1:0] cycle_q;  // both are one-hot
  logic [8:0]               phase_q;
  logic                     ends_phase, normalizes, guesses, finds_error, corrects;

  assign ends_phase     = cycle_q[ProductCycles-1];
  assign normalizes     = phase_q[0] || phase_q[1];
  assign guesses        = phase_q[2];
  assign finds_error    = phase_q[3] || phase_q[5] || phase_q[7];
  assign corrects       = phase_q[4] || phase_q[6] || phase_q[8];
  assign nearly_ready_o = ends_phase && phase_q[6];

  logic [28:0] total_q;  // from 2**28 up every output is the same, so it stops there
  logic [5:0]  places_q;
  logic [30:0] estimate_q, change;
  logic [31:0] half;
  logic        lends_q, adds_one_q, carry_q;

  assign half   = {1'b0, total_q, 2'b0};
  assign change = {product_i[44:16], guesses ? product_i[15:14] : {2{product_i[15]}}};

  always_ff @(posedge clk_i) begin
    cycle_q <= last_i ? ProductCycles'(1) : {cycle_q[ProductCycles-2:0], ends_phase};
    if (last_i || ends_phase) phase_q <= {phase_q[7:0], last_i};
    if (last_i || (ends_phase && phase_q[7])) lends_q <= last_i;
    if (rst_i) {cycle_q, phase_q, lends_q} <= '0;

    if (clear_i) begin
      {total_q, places_q, estimate_q} <= {29'd0, MostPlaces, FirstEstimate};
    end else begin
      if (!total_q[28] && (add_i || normalizes)) begin
        total_q <= normalizes ? total_q << 1 : total_q + 29'(term_i) + 29'(carry_i);
      end
      if (!total_q[28] && normalizes) places_q <= places_q - 1'b1;
      if (ends_phase && (guesses || corrects)) begin
        estimate_q <= estimate_q + change + 31'(guesses ? product_i[13] : product_i[15]);
      end
    end

    // The requantizer's bias completes each negation, and supplies the 1 of 1 - h e.
    adds_one_q <= finds_error;
    carry_q    <= phase_q[1] || (finds_error && !product_i[15]);
  end

  assign loan_o.takes_value      = lends_q;
  assign loan_o.value            = finds_error ? ~product_i[47:16] : phase_q[1] ? ~half : half;
  assign loan_o.bias             = {2'b0, adds_one_q, 28'b0, carry_q};
  assign loan_o.takes_multiplier = enabled_i && !guesses;
  assign loan_o.multiplier       = estimate_q[30] ? '1 : {estimate_q[29:0], 1'b0};
  assign loan_o.shift            = {2'b01, places_q};
endmodule
