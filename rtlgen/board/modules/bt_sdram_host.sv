// What the link sees of a board with SDRAM: the SDRAM's bytes, the core's description, and a
// memory tester with its registers. rtlgen/board/protocol.py numbers them.
module bt_sdram_host
  import bt_pkg::*;
#(
  parameter int unsigned                   WordBytes        = 2,
  parameter int unsigned                   AddrBits         = 24,
  parameter int unsigned                   DescriptionBytes = 2,  // a power of two
  parameter logic [8*DescriptionBytes-1:0] Description      = '0
) (
  input  logic                   clk_i,
  input  logic                   rst_i,
  input  host_t                  host_i,
  output logic [7:0]             byte_o,   // zero unless one of these memories is selected
  output logic                   waits_o,
  input  logic                   start_i,  // these three are bt_sdram_tester's
  input  logic                   verifies_i,
  output logic                   done_o,
  input  logic [31:0]            passes_i,
  output logic                   valid_o,  // the rest are bt_sdram's
  input  logic                   ready_i,
  output logic                   write_o,
  output logic [AddrBits-1:0]    address_o,
  output logic [WordBytes-1:0]   strobes_o,
  output logic [8*WordBytes-1:0] data_o,
  input  logic                   valid_i,
  input  logic [8*WordBytes-1:0] data_i
);
  localparam int unsigned Pages = 8, DescriptionMemory = 9, TesterMemory = 10;
  localparam int unsigned ByteBits = AddrBits + $clog2(WordBytes);

  logic unused_host;
  assign unused_host = ^host_i;

  logic [2:0] page;  // of 16 MB, which is all that a request can address
  always_comb begin
    page = '0;
    for (int n = 0; n < Pages; n++) if (host_i.select[n]) page |= 3'(n);
  end

  logic [7:0][7:0]        settings_q;  // the tester's last word, then its seed
  logic [31:0]            wrong;
  logic [AddrBits-1:0]    wrong_address, link_address, tester_address;
  logic [WordBytes-1:0]   link_strobes;
  logic [8*WordBytes-1:0] wrong_data, link_data, tester_data;
  logic [7:0]             sdram_byte, description_q, tester_q;
  logic [31:0][7:0]       registers;
  logic                   in_sdram, link_valid, link_write, tester_valid, tester_write;

  assign in_sdram  = host_i.select[Pages-1:0] != '0;
  assign registers = 256'({passes_i, 32'(wrong_data), 32'(wrong_address), wrong, settings_q});

  logic [7:0] description[DescriptionBytes];
  initial for (int n = 0; n < DescriptionBytes; n++) description[n] = Description[8*n+:8];

  always_ff @(posedge clk_i) begin
    if (host_i.select[TesterMemory] && host_i.write) settings_q[host_i.word[2:0]] <= host_i.data[7:0];
    tester_q      <= registers[host_i.word[4:0]];
    description_q <= description[host_i.word[$clog2(DescriptionBytes)-1:0]];
  end

  assign byte_o = (in_sdram ? sdram_byte : '0) | (host_i.select[DescriptionMemory] ? description_q : '0)
                | (host_i.select[TesterMemory] ? tester_q : '0);

  bt_link_to_sdram #(.WordBytes(WordBytes), .AddrBits(AddrBits)) u_bytes (
    .clk_i, .rst_i, .selected_i(in_sdram), .byte_address_i(ByteBits'({page, host_i.word})), .write_i(host_i.write),
    .byte_i(host_i.data[7:0]), .byte_o(sdram_byte), .waits_o,
    .valid_o(link_valid), .ready_i, .write_o(link_write), .address_o(link_address), .strobes_o(link_strobes),
    .data_o(link_data), .valid_i, .data_i
  );
  bt_sdram_tester #(.WordBytes(WordBytes), .AddrBits(AddrBits)) u_tester (
    .clk_i, .start_i, .verifies_i, .last_i(AddrBits'(settings_q)), .seed_i(settings_q[4+:WordBytes]), .done_o,
    .wrong_o(wrong), .wrong_address_o(wrong_address), .wrong_data_o(wrong_data),
    .valid_o(tester_valid), .ready_i, .write_o(tester_write), .address_o(tester_address), .data_o(tester_data),
    .valid_i, .data_i
  );

  // The link refuses a memory access during a run, so these two never ask at once.
  assign valid_o = link_valid || tester_valid;
  assign {write_o, address_o, strobes_o, data_o} = link_valid ? {link_write, link_address, link_strobes, link_data}
      : {tester_write, tester_address, {WordBytes{1'b1}}, tester_data};
endmodule
