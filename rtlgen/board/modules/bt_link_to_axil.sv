// An AXI4-Lite master for the core's registers. The link reads and writes them a byte at a time,
// and start_i writes START and then waits for the interrupt.
module bt_link_to_axil
  import bt_dma_pkg::*;
(
  input  logic        clk_i,
  input  logic        rst_i,
  input  logic        selected_i,
  input  logic [5:0]  byte_address_i,
  input  logic        write_i,
  input  logic [7:0]  byte_i,
  output logic [7:0]  byte_o,
  output logic        waits_o,
  input  logic        start_i,   // held until done_o
  output logic        done_o,
  output logic [31:0] passes_o,  // of the latest run; it outlasts a reset, to show where a hang was
  input  logic        irq_i,
  output logic        awvalid_o,
  input  logic        awready_i,
  output logic [5:0]  awaddr_o,
  output logic        wvalid_o,
  input  logic        wready_i,
  output logic [31:0] wdata_o,
  output logic [3:0]  wstrb_o,
  input  logic        bvalid_i,
  output logic        arvalid_o,
  input  logic        arready_i,
  output logic [5:0]  araddr_o,
  input  logic        rvalid_i,
  input  logic [31:0] rdata_i
);
  logic [5:0]  address, asked_q, held_q;
  logic [31:0] word_q;
  logic        starting_q, started_q;

  assign address = {byte_address_i[5:2], 2'b00};
  assign done_o  = start_i && started_q && irq_i;

  always_ff @(posedge clk_i) begin
    if (awready_i) awvalid_o <= 1'b0;
    if (wready_i) wvalid_o <= 1'b0;
    if (selected_i && write_i) begin
      {awvalid_o, wvalid_o, awaddr_o, wdata_o} <= {2'b11, address, {4{byte_i}}};
      wstrb_o <= 4'b0001 << byte_address_i[1:0];
    end
    if (start_i && !starting_q) {awvalid_o, wvalid_o, awaddr_o, wdata_o, wstrb_o} <= {2'b11, ControlRegister, 32'd1, 4'hf};
    starting_q <= start_i;
    started_q  <= starting_q && (started_q || bvalid_i);
    if (rst_i) {awvalid_o, wvalid_o} <= '0;
  end

  // It reads without pause, since no register changes by being read.
  always_ff @(posedge clk_i) begin
    arvalid_o <= !rst_i;
    if (arready_i) {asked_q, araddr_o} <= {araddr_o, start_i ? PassesRegister : address};
    if (rvalid_i) {held_q, word_q} <= {asked_q, rdata_i};
    if (start_i && started_q && held_q == PassesRegister) passes_o <= word_q;
    byte_o  <= 8'(word_q >> {byte_address_i[1:0], 3'b0});
    waits_o <= selected_i && held_q != address;
  end
endmodule
