// One output channel's multipliers, adder tree and accumulator.
//
// sum_o follows a tile's last operands by $clog2(Terms) + 3 cycles. add_i and restart_i arrive
// one cycle before it: with the step's total, not with its operands.
module bt_mac_lane #(
  parameter int unsigned Terms      = 1,  // a power of two
  parameter int unsigned InputBits  = 8,
  parameter int unsigned WeightBits = 8,
  parameter int unsigned AccBits    = 32
) (
  input  logic                         clk_i,
  input  logic signed [InputBits-1:0]  inputs_i [Terms],
  input  logic signed [WeightBits-1:0] weights_i[Terms],
  input  logic                         add_i,
  input  logic                         restart_i,
  output logic [AccBits-1:0]           sum_o
);
  localparam int unsigned ProductBits = InputBits + WeightBits;
  localparam int unsigned TreeLevels = $clog2(Terms);

  for (genvar level = 0; level <= TreeLevels; level++) begin : gen_level
    localparam int unsigned Bits = ProductBits + level < AccBits ? ProductBits + level : AccBits;

    for (genvar n = 0; n < Terms >> level; n++) begin : gen_node
      logic signed [Bits-1:0] value_q;

      if (level == 0) begin : gen_product
        logic signed [InputBits-1:0]  input_q;
        logic signed [WeightBits-1:0] weight_q;
        always_ff @(posedge clk_i) begin
          input_q  <= inputs_i[n];
          weight_q <= weights_i[n];
          value_q  <= Bits'(input_q) * Bits'(weight_q);
        end
      end else begin : gen_sum
        always_ff @(posedge clk_i) begin
          value_q <= Bits'(gen_level[level-1].gen_node[2*n].value_q)
                   + Bits'(gen_level[level-1].gen_node[2*n+1].value_q);
        end
      end
    end
  end

  // Clearing after a tile, not before the next, uses the flip-flops' reset in place of a mux.
  logic [AccBits-1:0] acc_d, acc_q;
  assign acc_d = acc_q + AccBits'(gen_level[TreeLevels].gen_node[0].value_q);

  always_ff @(posedge clk_i) begin
    if (restart_i) acc_q <= '0;
    else if (add_i) acc_q <= acc_d;
    sum_o <= acc_d;
  end
endmodule
