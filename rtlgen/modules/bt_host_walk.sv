// Steps through a range of a memory's words, each from its low byte to last_byte_i.
module bt_host_walk
  import bt_pkg::*;
(
  input  logic        clk_i,
  input  logic        start_i,
  input  logic        step_i,
  input  word_index_t first_word_i,
  input  word_index_t last_word_i,
  input  byte_index_t last_byte_i,
  output word_index_t word_o,
  output byte_index_t byte_o,
  output logic        last_o
);
  logic ends_word;
  assign ends_word = byte_o == last_byte_i;
  assign last_o    = ends_word && word_o == last_word_i;

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      word_o <= first_word_i;
      byte_o <= '0;
    end else if (step_i) begin
      word_o <= word_o + word_index_t'(ends_word);
      byte_o <= ends_word ? '0 : byte_o + 1'b1;
    end
  end
endmodule
