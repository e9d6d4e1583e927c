// A memory of constants, read in two cycles while read_i is high.
//
// Its words come from the hex file Image or, if it is Writable, from the bytes uploaded since the
// last reset: word after word, low byte first.
module bt_rom #(
  parameter  int unsigned Width    = 8,
  parameter  int unsigned Depth    = 1,
  parameter  bit          Writable = 0,
  parameter               Image    = "",
  localparam int unsigned AddrBits = bt_pkg::index_bits(Depth)
) (
  input  logic                clk_i,
  input  logic                rst_i,
  input  logic                upload_i,
  input  logic [7:0]          upload_byte_i,
  input  logic                read_i,
  input  logic [AddrBits-1:0] address_i,
  output logic [Width-1:0]    word_o
);
  localparam int unsigned Bytes = (Width + 7) / 8;

  logic [8*Bytes-1:0] words[Depth];

  // A block RAM's output is slow, so it goes straight into a second register.
  logic [Width-1:0] word_q;
  always_ff @(posedge clk_i) begin
    if (read_i) begin
      word_q <= words[address_i][Width-1:0];
      word_o <= word_q;
    end
  end

  if (Writable) begin : gen_writable
    localparam int unsigned ByteBits = bt_pkg::index_bits(Bytes);
    logic [AddrBits-1:0] address_q;
    logic [ByteBits-1:0] byte_q;

    always_ff @(posedge clk_i) begin
      if (rst_i) begin
        address_q <= '0;
        byte_q    <= '0;
      end else if (upload_i) begin
        words[address_q][8*byte_q+:8] <= upload_byte_i;
        byte_q <= byte_q + 1'b1;
        if (byte_q == ByteBits'(Bytes - 1)) begin
          address_q <= address_q + 1'b1;
          byte_q    <= '0;
        end
      end
    end
  end else begin : gen_fixed
    logic unused_upload;
    assign unused_upload = ^{rst_i, upload_i, upload_byte_i};

    initial $readmemh(Image, words);
  end
endmodule
