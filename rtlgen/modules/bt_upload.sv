// Writes a stream of bytes into the writable memories. After a reset it expects a header, then that
// memory's words from the first, then another header. All numbers come low byte first.
module bt_upload
  import bt_pkg::*;
(
  input  logic       clk_i,
  input  logic       rst_i,
  input  logic       valid_i,
  input  logic [7:0] byte_i,
  output logic       last_o,  // within a memory's contents, this byte is their last
  output host_t      host_o
);
  typedef struct packed {
    logic [7:0]  last_byte_high;  // only its lowest bit counts
    logic [7:0]  last_byte;
    word_index_t last_word;
    select_t     select;
  } header_t;

  localparam int unsigned HeaderBytes = $bits(header_t) / 8;

  header_t              header_q;
  logic [HeaderBytes:0] phase_q;  // one-hot: the header's bytes, then the contents
  logic                 contents;
  word_index_t          word;
  byte_index_t          byte_index;

  assign contents = phase_q[HeaderBytes];
  assign host_o   = {contents ? header_q.select : select_t'(0), word, byte_index, valid_i, bus_word_t'(byte_i)};

  bt_host_walk u_walk (
    .clk_i, .start_i(!contents), .step_i(valid_i), .first_word_i('0), .last_word_i(header_q.last_word),
    .last_byte_i({header_q.last_byte_high[0], header_q.last_byte}),
    .word_o(word), .byte_o(byte_index), .last_o
  );

  always_ff @(posedge clk_i) begin
    if (valid_i && !contents) begin
      header_q <= {byte_i, header_q[$bits(header_t)-1:8]};
      phase_q  <= phase_q << 1;
    end
    if (rst_i || (valid_i && contents && last_o)) phase_q <= 1;
  end
endmodule
