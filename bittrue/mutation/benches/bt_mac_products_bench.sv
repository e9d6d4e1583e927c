// Counts the instances of bt_lut_multiply in a bt_mac_products.
int bt_lut_lanes = 0;

module bt_lut_lane_tally;
  initial bt_lut_lanes++;
endmodule

module bt_mac_products_bench #(
  parameter int unsigned Lanes    = 4,
  parameter int unsigned LutLanes = 0
) (
  input  logic        clk_i,
  output logic [31:0] lut_lanes_o
);
  logic [7:0]  operands[Lanes];
  logic [15:0] products[Lanes];

  bind bt_lut_multiply bt_lut_lane_tally u_tally ();

  bt_mac_products #(.Lanes(Lanes), .LutLanes(LutLanes)) u_products (
    .clk_i, .inputs_i(operands), .weights_i(operands), .products_o(products)
  );

  always_ff @(posedge clk_i) lut_lanes_o <= bt_lut_lanes;
endmodule
