// The MAC array's adder trees and accumulators. Output n adds up products n, n + Outputs, and so on.
//
// sums_o follows a tile's last products by $clog2(Terms) + 1 cycles. add_i and restart_i arrive
// one cycle before sums_o: with the trees' totals, not with the products.
module bt_mac_sums #(
  parameter int unsigned Outputs     = 4,
  parameter int unsigned Terms       = 1,  // a power of two
  parameter int unsigned ProductBits = 16,  // at most AccBits
  parameter int unsigned AccBits     = 32
) (
  input  logic                   clk_i,
  input  logic [ProductBits-1:0] products_i[Outputs*Terms],
  input  logic                   add_i,
  input  logic                   restart_i,
  output logic [AccBits-1:0]     sums_o[Outputs]
);
  localparam int unsigned TreeLevels = $clog2(Terms);

  for (genvar level = 0; level <= TreeLevels; level++) begin : gen_level
    localparam int unsigned Nodes = Outputs * Terms >> level;
    localparam int unsigned Bits = ProductBits + level < AccBits ? ProductBits + level : AccBits;

    logic [Bits-1:0] nodes[Nodes];

    if (level == 0) begin : gen_products
      assign nodes = products_i;
    end else begin : gen_pairs
      logic [Bits-1:0] pairs[Nodes];
      always_comb begin
        /*verilator unroll_disable*/
        for (int unsigned n = 0; n < Nodes; n++) begin
          pairs[n] = Bits'(signed'(gen_level[level-1].nodes[n])) + Bits'(signed'(gen_level[level-1].nodes[Nodes+n]));
        end
      end
      bt_register_array #(.Count(Nodes), .Width(Bits)) u_pairs (
        .clk_i, .rst_i(1'b0), .enable_i(1'b1), .values_i(pairs), .values_o(nodes)
      );
    end
  end

  logic [AccBits-1:0] acc_d[Outputs], acc_q[Outputs];

  always_comb begin
    /*verilator unroll_disable*/
    for (int unsigned n = 0; n < Outputs; n++) acc_d[n] = acc_q[n] + AccBits'(signed'(gen_level[TreeLevels].nodes[n]));
  end

  // Clearing after a tile, not before the next, uses the flip-flops' reset in place of a mux.
  bt_register_array #(.Count(Outputs), .Width(AccBits)) u_accumulators (
    .clk_i, .rst_i(restart_i), .enable_i(add_i), .values_i(acc_d), .values_o(acc_q)
  );
  bt_register_array #(.Count(Outputs), .Width(AccBits)) u_sums (
    .clk_i, .rst_i(1'b0), .enable_i(1'b1), .values_i(acc_d), .values_o(sums_o)
  );
endmodule
