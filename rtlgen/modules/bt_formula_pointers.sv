// The formula engine's address generators: one pointer for each read in the program.
//
// A read has 1 + Levels words in the stride memory: its first address, then what to add when each
// loop advances. index_i follows reads_i by three cycles, and address_o by five.
module bt_formula_pointers
  import bt_pkg::*;
#(
  parameter int unsigned Pointers    = 8,
  parameter int unsigned Width       = 16,
  parameter int unsigned StrideWords = 256,
  parameter int unsigned WriteBytes  = 0,
  parameter bit          ReadBack    = 0,
  parameter              Image       = ""
) (
  input  logic                        clk_i,
  input  host_t                       host_i,
  output logic [7:0]                  host_byte_o,
  input  logic                        start_i,
  input  field_t                      base_i,
  input  logic                        reads_i,
  input  logic                        ends_iteration_i,
  input  logic [$clog2(Levels+1)-1:0] level_i,  // which of the read's words to take
  input  logic [Width-1:0]            index_i,
  output logic [Width-1:0]            address_o
);
  localparam int unsigned WordBits = index_bits(StrideWords);

  logic unused_base;
  assign unused_base = ^base_i;

  logic [WordBits-1:0]             entry_q, word_q;
  logic [index_bits(Pointers)-1:0] count_q, number;
  logic [Width-1:0]                pointers[Pointers];
  logic [Width-1:0]                stride, pointer, pointer_q, index_q;
  logic                            reads, first;

  always_ff @(posedge clk_i) begin
    word_q <= entry_q + WordBits'(level_i);
    if (start_i || ends_iteration_i) begin
      entry_q <= base_i[WordBits-1:0];
      count_q <= '0;
    end else if (reads_i) begin
      entry_q <= entry_q + WordBits'(1 + Levels);
      count_q <= count_q + 1'b1;
    end
  end

  bt_rom #(
    .Width(Width), .Depth(StrideWords), .WriteBytes(WriteBytes), .ReadBack(ReadBack), .Image(Image)
  ) u_strides (
    .clk_i, .host_i, .selected_i(host_i.select[StrideMemory]), .host_byte_o,
    .read_i(1'b1), .address_i(word_q), .word_o(stride)
  );
  bt_delay #(.Width(2 + $bits(number)), .Cycles(1 + RomLatency)) u_read (
    .clk_i, .rst_i(1'b0), .value_i({reads_i, level_i == '0, count_q}), .value_o({reads, first, number})
  );

  assign pointer = first ? stride : pointers[number] + stride;

  always_ff @(posedge clk_i) begin
    if (reads) pointers[number] <= pointer;
    pointer_q <= pointer;
    index_q   <= index_i;
    address_o <= pointer_q + index_q;
  end
endmodule
