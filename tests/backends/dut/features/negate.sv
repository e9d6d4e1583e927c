// Designs that negate a byte, each in a form that a design file has to cope with.
interface bus #(parameter int Width = 4) (input logic clk, input logic rst);
  logic valid, ready;
  logic [Width-1:0] data;
  modport sink(input clk, rst, valid, data, output ready);
  modport source(output valid, data, input ready);
endinterface

module by_interfaces (bus.sink s, bus.source m);
  assign s.ready = !m.valid;
  always_ff @(posedge s.clk) begin
    if (m.ready) m.valid <= 1'b0;
    if (s.valid && s.ready) {m.valid, m.data} <= {1'b1, s.data == 8'h80 ? 8'h7f : -s.data};
    if (s.rst) m.valid <= 1'b0;
  end
endmodule

module by_primitive (input logic [7:0] x, output logic [7:0] y);
  VENDOR_NEGATE negate (.I(x), .O(y));
endmodule

module by_dpi (input logic clk, input logic [7:0] x, output logic [7:0] y);
  import "DPI-C" function byte negate(input byte x);
  always_ff @(posedge clk) y <= negate(x);
endmodule
