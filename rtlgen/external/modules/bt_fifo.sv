// A first-word-fall-through FIFO. The writer has no handshake: it must stop within Margin entries
// of almost_full_o rising.
module bt_fifo #(
  parameter int unsigned Width  = 8,
  parameter int unsigned Depth  = 16,  // a power of two
  parameter int unsigned Margin = 4
) (
  input  logic             clk_i,
  input  logic             rst_i,
  input  logic             write_i,
  input  logic [Width-1:0] data_i,
  output logic             almost_full_o,
  output logic             empty_o,
  output logic             valid_o,
  input  logic             ready_i,
  output logic [Width-1:0] data_o
);
  localparam int unsigned AddrBits = $clog2(Depth);

  (* no_rw_check *) logic [Width-1:0] entries[Depth];
  logic [AddrBits-1:0] write_q, read_q, level;
  logic                advance, fetch;

  assign level   = write_q - read_q;
  assign advance = ready_i || !valid_o;
  assign fetch   = advance && read_q != write_q;
  assign empty_o = !valid_o && read_q == write_q;

  always_ff @(posedge clk_i) begin
    if (write_i) entries[write_q] <= data_i;
    if (fetch) data_o <= entries[read_q];
  end

  always_ff @(posedge clk_i) begin
    if (write_i) write_q <= write_q + 1'b1;
    if (fetch) read_q <= read_q + 1'b1;
    if (advance) valid_o <= fetch;
    almost_full_o <= level >= AddrBits'(Depth - 2 - Margin);
    if (rst_i) {write_q, read_q, valid_o, almost_full_o} <= '0;
  end

`ifndef SYNTHESIS
  always @(posedge clk_i) begin
    has_room: assert (rst_i || !(write_i && &level)) else $error("a FIFO overflowed");
  end
`endif
endmodule
