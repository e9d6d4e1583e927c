// An SDR SDRAM as a memory that takes one word a cycle and answers reads in order.
//
// It initialises the chip, and then hands it to litedram_controller, which LiteDRAM generates.
// Each sdram_* signal needs one register between it and its pin, as in LiteDRAM's GENSDRPHY.
module bt_sdram #(
  parameter  int unsigned Bytes      = 2,
  parameter  int unsigned RowBits    = 13,
  parameter  int unsigned BankBits   = 2,
  parameter  int unsigned ColumnBits = 9,
  parameter  int unsigned WaitCycles = 10_000,
  parameter  int unsigned CasLatency = 2,
  localparam int unsigned AddrBits   = RowBits + BankBits + ColumnBits
) (
  input  logic                clk_i,
  input  logic                rst_i,
  input  logic                valid_i,
  output logic                ready_o,
  input  logic                write_i,
  input  logic [AddrBits-1:0] address_i,  // of a word: row, bank, column
  input  logic [Bytes-1:0]    strobes_i,
  input  logic [8*Bytes-1:0]  data_i,
  output logic                valid_o,    // has no backpressure
  output logic [8*Bytes-1:0]  data_o,
  output logic [2:0]          sdram_command,
  output logic [RowBits-1:0]  sdram_a,
  output logic [BankBits-1:0] sdram_ba,
  output logic [Bytes-1:0]    sdram_dqm,
  output logic                sdram_drives,
  output logic [8*Bytes-1:0]  sdram_written,
  input  logic [8*Bytes-1:0]  sdram_read
);
  logic                initialised, queued, accepts, writes, takes_data, answers;
  logic [2:0]          init_command, command, unused_flags;
  logic [10:0]         init_address;
  logic [RowBits-1:0]  a;
  logic [AddrBits-1:0] address;
  logic [Bytes-1:0]    strobes, masked;
  logic [8*Bytes-1:0]  written, answer;

  bt_sdram_init #(.WaitCycles(WaitCycles), .CasLatency(CasLatency)) u_init (
    .clk_i, .rst_i, .command_o(init_command), .address_o(init_address), .done_o(initialised)
  );
  bt_axis_register #(.Width(1 + AddrBits)) u_request (
    .clk_i, .rst_i, .valid_i, .ready_o, .data_i({write_i, address_i}),
    .valid_o(queued), .ready_i(accepts && initialised), .data_o({writes, address})
  );
  // The controller takes a write's data some cycles after its command, and cannot wait for it.
  bt_fifo #(.Width(9 * Bytes), .Depth(16)) u_write_data (
    .clk_i, .rst_i, .write_i(valid_i && ready_o && write_i), .data_i({strobes_i, data_i}),
    .almost_full_o(unused_flags[0]), .empty_o(unused_flags[1]), .valid_o(unused_flags[2]),
    .ready_i(takes_data), .data_o({strobes, written})
  );
  litedram_controller u_controller (
    .sys_clk(clk_i), .sys_rst(!initialised),
    .cmd_valid(queued), .cmd_ready(accepts), .cmd_we(writes), .cmd_addr(address),
    .wdata_ready(takes_data), .wdata_we(strobes), .wdata_data(written), .rdata_valid(answers), .rdata_data(answer),
    .dfi_ras_n(command[2]), .dfi_cas_n(command[1]), .dfi_we_n(command[0]), .dfi_address(a), .dfi_bank(sdram_ba),
    .dfi_wrdata_en(sdram_drives), .dfi_wrdata_mask(masked), .dfi_wrdata(sdram_written), .dfi_rddata(sdram_read)
  );

  assign sdram_command = initialised ? command : init_command;
  assign sdram_a       = initialised ? a : RowBits'(init_address);
  assign sdram_dqm     = initialised ? masked & {Bytes{sdram_drives}} : '1;

  always_ff @(posedge clk_i) {valid_o, data_o} <= {answers && !rst_i, answer};
endmodule
