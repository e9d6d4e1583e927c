// Holds a matrix product's second operand, which the MAC array reads in place of weights.
//
// One pass writes it a byte at a time, in the order of a weight image. The next reads a word a
// step, from the same matrix for every pixel of a row. word_o follows step_i by RomLatency.
module bt_matrix
  import bt_pkg::*;
#(
  parameter int unsigned Bytes = 4,  // of a word
  parameter int unsigned Words = 256
) (
  input  logic               clk_i,
  input  logic               start_i,
  input  logic               write_i,
  input  logic [7:0]         byte_i,
  input  step_t              step_i,
  output logic [8*Bytes-1:0] word_o
);
  logic unused_step;
  assign unused_step = ^step_i;

  (* no_rw_check *) logic [8*Bytes-1:0] words[Words];
  logic [8*Bytes-1:0]           gathered_q, word_q;
  logic [index_bits(Bytes)-1:0] count_q;
  logic [index_bits(Words)-1:0] write_q, read_q, matrix_q;
  logic                         fills, full_q;

  assign fills = int'(count_q) == Bytes - 1;

  always_ff @(posedge clk_i) begin
    if (full_q) words[write_q] <= gathered_q;
    word_q <= words[read_q];
    word_o <= word_q;
  end

  always_ff @(posedge clk_i) begin
    full_q <= write_i && fills;
    if (full_q) write_q <= write_q + 1'b1;
    if (write_i) begin
      gathered_q <= (8 * Bytes)'({byte_i, gathered_q} >> 8);
      count_q    <= fills ? '0 : count_q + 1'b1;
    end

    if (step_i.valid) begin
      read_q <= step_i.ends_pixel && !step_i.ends_row ? matrix_q : read_q + 1'b1;
      if (step_i.ends_row) matrix_q <= read_q + 1'b1;
    end
    if (start_i) {count_q, write_q, read_q, matrix_q} <= '0;
  end
endmodule
