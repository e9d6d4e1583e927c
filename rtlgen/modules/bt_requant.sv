// Adds the bias to a sum, scales it, rounds it, adds the zero point and clamps: ten cycles.
//
// gemmlowp rounds twice: the product to an integer, ties up, and that by `shift` places, ties
// away from zero. One rounding with ties up gives the same bits, if the product is first nudged
// away from zero by half of the first rounding's unit.
module bt_requant
  import bt_pkg::*;
#(
  parameter int unsigned SumBits        = 32,
  parameter int unsigned MultiplierBits = 31   // 31 or 15
) (
  input  logic                      clk_i,
  input  logic [SumBits-1:0]        sum_i,
  input  logic [SumBits-1:0]        bias_i,
  input  logic [MultiplierBits-1:0] multiplier_i,
  input  logic [ShiftBits-1:0]      shift_i,
  input  logic signed [7:0]         zero_point_i,  // these three hold still for a whole pass
  input  logic signed [7:0]         low_i,
  input  logic signed [7:0]         high_i,
  output logic signed [7:0]         value_o
);
  localparam int unsigned Fraction = 15;  // bits kept below the product's point, for scales above 1
  localparam int unsigned ScaledBits = SumBits + Fraction + 1;
  localparam int unsigned HalvesBits = 10;  // past +-256, any zero point leaves a value clamped

  logic signed [SumBits-1:0]                biased_q;
  logic        [MultiplierBits-1:0]         multiplier_q;
  logic signed [SumBits+MultiplierBits-1:0] product;
  logic        [ShiftBits-1:0]              shift;

  always_ff @(posedge clk_i) begin
    biased_q     <= sum_i + bias_i;
    multiplier_q <= multiplier_i;
  end

  bt_multiply #(.ValueBits(SumBits), .FactorBits(MultiplierBits)) u_multiply (
    .clk_i, .value_i(biased_q), .factor_i(multiplier_q), .product_o(product)
  );
  bt_delay #(.Width(ShiftBits), .Cycles(4)) u_shift (
    .clk_i, .rst_i(1'b0), .value_i(shift_i), .value_o(shift)
  );

  logic signed [ScaledBits-1:0] scaled, nudge, nudged_q;
  logic        [5:0]            places_q;
  assign scaled = ScaledBits'(product >>> (MultiplierBits - Fraction));
  assign nudge  = !shift[6] ? '0 : ScaledBits'(scaled < 0 ? -1 : 1) << (Fraction - 1);

  always_ff @(posedge clk_i) begin
    nudged_q <= scaled + nudge;
    places_q <= shift[5:0];
  end

  logic signed [HalvesBits-1:0] halves, rounded_q;
  logic                         overflow, overflow_q, negative, negative_q;
  bt_shift_down #(.InBits(ScaledBits), .OutBits(HalvesBits)) u_shift_down (
    .clk_i, .value_i(nudged_q), .places_i(places_q),
    .value_o(halves), .overflow_o(overflow), .negative_o(negative)
  );

  always_ff @(posedge clk_i) begin
    rounded_q  <= HalvesBits'((11'(halves) + 11'(signed'({zero_point_i, 1'b1}))) >>> 1);
    overflow_q <= overflow;
    negative_q <= negative;

    if (overflow_q) value_o <= negative_q ? low_i : high_i;
    else if (rounded_q < HalvesBits'(low_i)) value_o <= low_i;
    else if (rounded_q > HalvesBits'(high_i)) value_o <= high_i;
    else value_o <= rounded_q[7:0];
  end
endmodule
