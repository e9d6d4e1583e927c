// OutLanes x InLanes multipliers. Each step, every output lane adds InLanes products to its sum.
// sums_o holds a tile's results in the cycle when step_o is its last step.
module bt_mac_array
  import bt_pkg::*;
#(
  parameter int unsigned OutLanes   = 4,
  parameter int unsigned InLanes    = 1,
  parameter int unsigned Banks      = 4,
  parameter int unsigned WeightBits = 8,
  parameter int unsigned AccBits    = 32,
  parameter bit          FastMac    = 0   // no subtractors: zero points are folded into the constants
) (
  input  logic                                             clk_i,
  input  logic                                             rst_i,
  input  step_t                                            step_i,
  input  logic                                             lanewise_i,
  input  logic [7:0]                                       input_zero_i,
  input  logic [7:0]                                       terms_i[InLanes],
  input  logic [Banks-1:0][7:0]                            channels_i,
  input  logic [OutLanes-1:0][InLanes-1:0][WeightBits-1:0] weights_i,
  input  logic [OutLanes-1:0][7:0]                         weight_zeros_i,
  output step_t                                            step_o,
  output logic [AccBits-1:0]                               sums_o[OutLanes]
);
  localparam int unsigned InputBits = FastMac ? 8 : 9;
  localparam int unsigned FactorBits = FastMac ? WeightBits : 9;

  logic unused_inputs;
  assign unused_inputs = ^{channels_i, input_zero_i, weight_zeros_i};

  step_t summed;
  bt_delay #(.Width($bits(step_t)), .Cycles($clog2(InLanes) + 2)) u_summed (
    .clk_i, .rst_i, .value_i(step_i), .value_o(summed)
  );
  bt_delay #(.Width($bits(step_t))) u_step (.clk_i, .rst_i, .value_i(summed), .value_o(step_o));

  for (genvar out = 0; out < OutLanes; out++) begin : gen_out
    logic signed [InputBits-1:0]  inputs [InLanes];
    logic signed [FactorBits-1:0] weights[InLanes];

    for (genvar in = 0; in < InLanes; in++) begin : gen_in
      logic signed [7:0]            x;
      logic signed [WeightBits-1:0] w;
      assign x = in == 0 && lanewise_i ? channels_i[out%Banks] : terms_i[in];
      assign w = weights_i[out][in];

      if (FastMac) begin : gen_plain
        assign inputs[in]  = x;
        assign weights[in] = w;
      end else begin : gen_offset
        assign inputs[in]  = 9'(x) - 9'(signed'(input_zero_i));
        assign weights[in] = 9'(w) - 9'(signed'(weight_zeros_i[out]));
      end
    end

    bt_mac_lane #(
      .Terms(InLanes), .InputBits(InputBits), .WeightBits(FactorBits), .AccBits(AccBits)
    ) u_lane (
      .clk_i,
      .inputs_i (inputs),
      .weights_i(weights),
      .add_i    (summed.valid),
      .restart_i(rst_i || (summed.valid && summed.ends_tile)),
      .sum_o    (sums_o[out])
    );
  end
endmodule
