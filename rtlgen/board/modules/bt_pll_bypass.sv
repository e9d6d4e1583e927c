// In place of a PLL, where the clock is already the one wanted.
module bt_pll_bypass (
  input  logic clk_i,
  output logic clk_o,
  output logic shifted_o,  // for an SDRAM; with no PLL, half a cycle is the only delay
  output logic locked_o
);
  assign clk_o     = clk_i;
  assign shifted_o = !clk_i;
  assign locked_o  = 1'b1;
endmodule
