// The SDRAM's pins on an ECP5. Each register is in its pin's I/O cell, so that the timing at the
// chip does not depend on the placement.
module bt_sdram_pads_ecp5 #(
  parameter int unsigned Outputs  = 20,
  parameter int unsigned DataBits = 16
) (
  input  logic                clk_i,
  input  logic                shifted_i,  // clk_i, delayed by the board's phase
  input  logic [Outputs-1:0]  outputs_i,
  input  logic                drives_i,
  input  logic [DataBits-1:0] data_i,
  output logic [DataBits-1:0] data_o,
  output logic                clock_pin_o,
  output logic [Outputs-1:0]  pins_o,
  inout  wire  [DataBits-1:0] data_pins_io
);
  logic drives_q;
  always_ff @(posedge clk_i) drives_q <= drives_i;

  ODDRX1F u_clock (.SCLK(shifted_i), .RST(1'b0), .D0(1'b1), .D1(1'b0), .Q(clock_pin_o));

  for (genvar n = 0; n < Outputs; n++) begin : gen_output
    OFS1P3BX u_register (.SCLK(clk_i), .SP(1'b1), .PD(1'b0), .D(outputs_i[n]), .Q(pins_o[n]));
  end

  for (genvar n = 0; n < DataBits; n++) begin : gen_data
    logic driven, sensed;
    OFS1P3BX u_output (.SCLK(clk_i), .SP(1'b1), .PD(1'b0), .D(data_i[n]), .Q(driven));
    BB u_buffer (.B(data_pins_io[n]), .I(driven), .T(!drives_q), .O(sensed));
    IFS1P3BX u_input (.SCLK(clk_i), .SP(1'b1), .PD(1'b0), .D(sensed), .Q(data_o[n]));
  end
endmodule

// Yosys maps these cells, but its library of the ECP5's does not declare them.
(* blackbox *) module OFS1P3BX (input PD, D, SP, SCLK, output Q); endmodule
(* blackbox *) module IFS1P3BX (input PD, D, SP, SCLK, output Q); endmodule
(* blackbox *) module BB (input I, T, output O, inout B); endmodule
