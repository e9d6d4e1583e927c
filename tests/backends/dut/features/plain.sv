// Designs that negate a byte, and that Icarus takes too.
module by_serial (input logic clk, rst, select, mosi, output logic [7:0] result);
  logic [7:0] x;
  always @(posedge clk) x <= rst ? 8'd0 : select ? {x[6:0], mosi} : x;
  assign result = x == 8'h80 ? 8'h7f : -x;
endmodule

// It reads a memory with no latency, and works in place.
module in_place (
  input  logic clk, rst, start,
  output logic done, we,
  output logic [1:0] addr,
  input  logic [7:0] rdata,
  output logic [7:0] wdata
);
  logic [2:0] step;
  assign {done, we, addr} = {step[2], |step[1:0], step[1] ? 2'd3 : step[0] ? 2'd3 : 2'd1};
  logic [7:0] x;
  assign wdata = step[0] ? x : rdata == 8'h80 ? 8'h7f : -rdata;
  always @(posedge clk) {x, step} <= {rdata, rst ? 3'd0 : {step[1:0], start}};
endmodule
