// An iCE40's PLL: clk_o is clk_i * (DivF + 1) / (DivR + 1) / 2**DivQ.
module bt_pll_ice40 #(
  parameter logic [3:0] DivR        = 0,
  parameter logic [6:0] DivF        = 63,
  parameter logic [2:0] DivQ        = 5,
  parameter logic [2:0] FilterRange = 1,
  parameter bit         OnPad       = 1   // clk_i is the PLL's own pin, which the fabric cannot read
) (
  input  logic clk_i,
  output logic clk_o,
  output logic shifted_o,
  output logic locked_o
);
  assign shifted_o = !clk_o;

  if (OnPad) begin : gen_pad
    SB_PLL40_PAD #(
      .FEEDBACK_PATH("SIMPLE"), .DIVR(DivR), .DIVF(DivF), .DIVQ(DivQ), .FILTER_RANGE(FilterRange)
    ) u_pll (.PACKAGEPIN(clk_i), .PLLOUTGLOBAL(clk_o), .LOCK(locked_o), .RESETB(1'b1), .BYPASS(1'b0));
  end else begin : gen_core
    SB_PLL40_CORE #(
      .FEEDBACK_PATH("SIMPLE"), .DIVR(DivR), .DIVF(DivF), .DIVQ(DivQ), .FILTER_RANGE(FilterRange)
    ) u_pll (.REFERENCECLK(clk_i), .PLLOUTGLOBAL(clk_o), .LOCK(locked_o), .RESETB(1'b1), .BYPASS(1'b0));
  end
endmodule
