// A single-port memory of wide words, which the host reads and writes a byte at a time.
// The port is the host's while selected_i is high. word_o holds unless read_i was high.
module bt_trace_memory
  import bt_pkg::*;
#(
  parameter  int unsigned Bytes    = 1,
  parameter  int unsigned Depth    = 2,
  localparam int unsigned AddrBits = index_bits(Depth)
) (
  input  logic                clk_i,
  input  host_t               host_i,
  input  logic                selected_i,
  output logic [7:0]          host_byte_o,  // zero unless selected
  input  logic [AddrBits-1:0] address_i,
  input  logic                read_i,
  input  logic                write_i,
  input  logic [8*Bytes-1:0]  word_i,
  output logic [8*Bytes-1:0]  word_o
);
  logic unused_host;
  assign unused_host = ^host_i;

  logic [AddrBits-1:0] address;
  assign address = selected_i ? host_i.word[AddrBits-1:0] : address_i;

  for (genvar n = 0; n < Bytes; n++) begin : gen_byte
    logic [7:0] cells[Depth];
    logic [7:0] byte_q;
    logic       addressed_q;

    always_ff @(posedge clk_i) begin
      addressed_q <= host_i.byte_index == byte_index_t'(n);
      if (selected_i ? host_i.write && addressed_q : write_i) begin
        cells[address] <= selected_i ? host_i.data[7:0] : word_i[8*n+:8];
      end else if (selected_i || read_i) begin
        byte_q <= cells[address];
      end
    end
    assign word_o[8*n+:8] = byte_q;
  end

  logic [8*Bytes-1:0] word_q;
  always_ff @(posedge clk_i) begin
    word_q      <= word_o;
    host_byte_o <= selected_i ? 8'(word_q >> {host_i.byte_index, 3'b0}) : '0;
  end
endmodule
