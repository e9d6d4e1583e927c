// All that a board adds around bt_core: the link, the input and output memories, and the LEDs.
module bt_shell
  import bt_pkg::*;
#(
  parameter int unsigned  ClockHz      = 8_000_000,
  parameter int unsigned  ClocksPerBit = 8,
  parameter logic [7:0]   Version      = 1,
  parameter logic [255:0] Identity     = '0,  // its first byte in the lowest bits
  parameter int unsigned  InputBytes   = 1,
  parameter int unsigned  OutputBytes  = 1
) (
  input  logic        clk_i,
  input  logic        rst_i,
  input  logic        rx_i,
  output logic        tx_o,
  output logic [3:0]  leds_o,  // from bit 0: heartbeat, link error, running, link busy
  output logic        core_rst_o,
  output logic        start_o,
  output word_index_t passes_o,
  input  logic        done_i,
  output host_t       host_o,
  input  logic [7:0]  host_byte_i,
  input  logic        host_waits_i,
  input  logic        in_ready_i,
  input  logic        in_last_i,
  output logic [7:0]  in_byte_o,
  input  logic        out_valid_i,
  input  logic [7:0]  out_byte_i
);
  // The core's memories take the numbers below these.
  localparam logic [7:0] InputMemory = 16, OutputMemory = 17, IdentityMemory = 18;

  logic        in_memory, hello, run, running, busy, damaged;
  logic [7:0]  memory, host_byte_q;
  logic [31:0] cycles;
  word_index_t passes;

  bt_link #(.ClocksPerBit(ClocksPerBit), .Version(Version)) u_link (
    .clk_i, .rst_i, .rx_i, .tx_o,
    .in_memory_o(in_memory), .memory_o(memory), .host_o, .host_byte_i(host_byte_q), .host_waits_i,
    .hello_o(hello), .run_o(run), .passes_o(passes), .running_i(running), .cycles_i(cycles),
    .busy_o(busy), .damaged_o(damaged)
  );
  bt_runner u_runner (
    .clk_i, .rst_i(core_rst_o), .run_i(run), .passes_i(passes), .running_o(running), .cycles_o(cycles),
    .start_o, .passes_o, .done_i
  );

  // verilator lint_off PROCASSINIT
  logic released_q = 1'b0;
  // verilator lint_on PROCASSINIT
  always_ff @(posedge clk_i) released_q <= !(rst_i || hello);
  assign core_rst_o = !released_q;

  logic                               at_input_q, at_output_q, at_identity_q, y_write;
  logic [index_bits(InputBytes)-1:0]  x_address;
  logic [index_bits(OutputBytes)-1:0] y_address;
  logic [7:0]                         y_byte, output_byte, identity_q;

  bt_memory_ports #(.XAddrBits($bits(x_address)), .YAddrBits($bits(y_address))) u_ports (
    .clk_i, .rst_i(core_rst_o), .done_i, .in_ready_i, .in_last_i, .x_addr_o(x_address),
    .out_valid_i, .out_byte_i, .y_addr_o(y_address), .y_we_o(y_write), .y_din_o(y_byte)
  );
  bt_buffer #(.Bytes(InputBytes)) u_input (
    .clk_i, .host_i(host_o), .selected_i(at_input_q),
    .address_i(x_address), .write_i(1'b0), .byte_i('0), .byte_o(in_byte_o)
  );
  bt_buffer #(.Bytes(OutputBytes)) u_output (
    .clk_i, .host_i(host_o), .selected_i(at_output_q),
    .address_i(y_address), .write_i(y_write && !core_rst_o), .byte_i(y_byte), .byte_o(output_byte)
  );

  always_ff @(posedge clk_i) begin
    at_input_q    <= in_memory && memory == InputMemory;
    at_output_q   <= in_memory && memory == OutputMemory;
    at_identity_q <= in_memory && memory == IdentityMemory;
    identity_q    <= Identity[8*host_o.word[4:0]+:8];
    host_byte_q   <= at_input_q ? in_byte_o : at_output_q ? output_byte : at_identity_q ? identity_q : host_byte_i;
  end

  logic [$clog2(ClockHz)-1:0] heartbeat_q;
  always_ff @(posedge clk_i) heartbeat_q <= rst_i ? '0 : heartbeat_q + 1'b1;

  assign leds_o = {busy, running, damaged, heartbeat_q[$bits(heartbeat_q)-1]};
endmodule
