// A stream register that takes a beat every cycle, with every output straight from a flip-flop.
// ready_o falls a cycle late, so a spare register holds the beat that arrives meanwhile.
module bt_axis_register #(
  parameter int unsigned Width = 9
) (
  input  logic             clk_i,
  input  logic             rst_i,
  input  logic             valid_i,
  output logic             ready_o,
  input  logic [Width-1:0] data_i,
  output logic             valid_o,
  input  logic             ready_i,
  output logic [Width-1:0] data_o
);
  logic [Width-1:0] spare_q;
  logic             advance;

  assign advance = ready_i || !valid_o;

  always_ff @(posedge clk_i) begin
    if (ready_o) spare_q <= data_i;
    if (advance) begin
      valid_o <= valid_i || !ready_o;
      data_o  <= ready_o ? data_i : spare_q;
    end
    ready_o <= advance || (ready_o && !valid_i);
    if (rst_i) {valid_o, ready_o} <= 2'b01;
  end
endmodule
