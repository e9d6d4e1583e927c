// Turns beats of up to Beat bytes, which cannot wait, into a byte stream that can.
//
// filling_o rises while there is still room for everything in the pipeline behind it, and falls
// while there is still enough to send until the pipeline has filled again.
module bt_output_queue #(
  parameter int unsigned Beat = 1
) (
  input  logic                 clk_i,
  input  logic                 rst_i,
  input  logic [Beat-1:0]      mask_i,
  input  logic [Beat-1:0][7:0] bytes_i,
  input  logic                 last_i,
  output logic                 filling_o,
  output logic                 valid_o,
  input  logic                 ready_i,
  output logic [7:0]           byte_o,
  output logic                 last_o
);
  // Up to 128 lanes: two tiles and the pipeline's 30 stages fit above the mark, and one below it.
  localparam int unsigned Depth = 512;
  localparam int unsigned Mark = 192;
  localparam int unsigned AddrBits = $clog2(Depth);

  typedef struct packed {
    logic                 last;
    logic [Beat-1:0]      mask;
    logic [Beat-1:0][7:0] bytes;
  } entry_t;

  (* no_rw_check *) logic [$bits(entry_t)-1:0] entries[Depth];
  entry_t              fetched_q, head_q;
  logic [AddrBits-1:0] write_q, read_q, level_q;
  logic                fetched_valid_q, fetch, take, last_byte;

  assign valid_o   = head_q.mask[0];
  assign byte_o    = head_q.bytes[0];
  assign last_byte = head_q.mask >> 1 == '0;
  assign last_o    = head_q.last && last_byte;
  assign take      = !valid_o || (ready_i && last_byte);
  assign fetch     = (take || !fetched_valid_q) && read_q != write_q;

  always_ff @(posedge clk_i) begin
    if (mask_i[0]) entries[write_q] <= {last_i, mask_i, bytes_i};
    if (fetch) fetched_q <= entries[read_q];
  end

  always_ff @(posedge clk_i) begin
    if (mask_i[0]) write_q <= write_q + 1'b1;
    if (fetch) read_q <= read_q + 1'b1;
    fetched_valid_q <= fetch || (fetched_valid_q && !take);
    level_q         <= write_q - read_q;
    filling_o       <= level_q >= AddrBits'(Mark);

    if (take) begin
      head_q <= fetched_q;
      if (!fetched_valid_q) head_q.mask <= '0;
    end else if (ready_i) begin
      head_q.mask  <= head_q.mask >> 1;
      head_q.bytes <= head_q.bytes >> 8;
    end

    if (rst_i) {write_q, read_q, fetched_valid_q, head_q.mask} <= '0;
  end

`ifndef SYNTHESIS
  has_room: assert property (@(posedge clk_i) disable iff (rst_i)
      !(mask_i[0] && write_q + 1'b1 == read_q))
    else $error("the output queue overflowed");
`endif
endmodule
