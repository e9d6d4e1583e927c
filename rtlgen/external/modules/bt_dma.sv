// Everything around bt_core in a design with external memory: the registers, the sequencer that
// runs an image, and the two halves of the AXI4 master.
module bt_dma
  import bt_pkg::*;
  import bt_dma_pkg::*;
#(
  parameter int unsigned BusBytes     = 8,
  parameter int unsigned OutLanes     = 4,
  parameter int unsigned Requantisers = 1,
  parameter logic [31:0] CoreId       = 0
) (
  input  logic                  aclk,
  input  logic                  aresetn,
  output logic                  irq,
  output logic                  core_rst,  // the core runs whenever this is low
  output host_t                 host,
  output from_dma_t             from_dma,
  input  to_dma_t               to_dma,
  input  logic                  s_axil_awvalid,
  output logic                  s_axil_awready,
  input  logic [5:0]            s_axil_awaddr,
  input  logic                  s_axil_wvalid,
  output logic                  s_axil_wready,
  input  logic [31:0]           s_axil_wdata,
  input  logic [3:0]            s_axil_wstrb,
  output logic                  s_axil_bvalid,
  input  logic                  s_axil_bready,
  output logic [1:0]            s_axil_bresp,
  input  logic                  s_axil_arvalid,
  output logic                  s_axil_arready,
  input  logic [5:0]            s_axil_araddr,
  output logic                  s_axil_rvalid,
  input  logic                  s_axil_rready,
  output logic [31:0]           s_axil_rdata,
  output logic [1:0]            s_axil_rresp,
  output logic                  m_axi_awvalid,
  input  logic                  m_axi_awready,
  output logic                  m_axi_awid,
  output logic [31:0]           m_axi_awaddr,
  output logic [7:0]            m_axi_awlen,
  output logic [2:0]            m_axi_awsize,
  output logic [1:0]            m_axi_awburst,
  output logic                  m_axi_awlock,
  output logic [3:0]            m_axi_awcache,
  output logic [2:0]            m_axi_awprot,
  output logic                  m_axi_wvalid,
  input  logic                  m_axi_wready,
  output logic [8*BusBytes-1:0] m_axi_wdata,
  output logic [BusBytes-1:0]   m_axi_wstrb,
  output logic                  m_axi_wlast,
  input  logic                  m_axi_bvalid,
  output logic                  m_axi_bready,
  input  logic                  m_axi_bid,
  input  logic [1:0]            m_axi_bresp,
  output logic                  m_axi_arvalid,
  input  logic                  m_axi_arready,
  output logic                  m_axi_arid,
  output logic [31:0]           m_axi_araddr,
  output logic [7:0]            m_axi_arlen,
  output logic [2:0]            m_axi_arsize,
  output logic [1:0]            m_axi_arburst,
  output logic                  m_axi_arlock,
  output logic [3:0]            m_axi_arcache,
  output logic [2:0]            m_axi_arprot,
  input  logic                  m_axi_rvalid,
  output logic                  m_axi_rready,
  input  logic                  m_axi_rid,
  input  logic [8*BusBytes-1:0] m_axi_rdata,
  input  logic [1:0]            m_axi_rresp,
  input  logic                  m_axi_rlast
);
  logic                  clk_i, rst_i, idle_q, start, aborts, busy, stops, done, quiet, stored, reads, reader_idle;
  logic                  waits, almost_full, valid, by_byte, read_outside, write_outside, read_failed, write_failed;
  logic                  bvalid, rvalid, arvalid, awvalid, wvalid;
  logic [31:0]           base, given_size, size, passes;
  logic [23:0]           target;
  logic [7:0]            beat;
  logic [BusBytes-1:0]   mask;
  logic [8*BusBytes-1:0] data;
  command_t              command;
  error_e                fault, error;

  logic unused_inputs;
  assign unused_inputs = ^{m_axi_bid, m_axi_rid, m_axi_bresp[0], m_axi_rresp[0]};

  assign clk_i    = aclk;
  assign rst_i    = !aresetn;
  assign size     = given_size & ~32'(BusBytes - 1);  // a read takes whole bus words
  assign by_byte  = command.select[ActivationMemory];
  assign host     = {command.select, target, byte_index_t'(beat), valid, bus_word_t'(data)};
  assign from_dma = {waits, almost_full, 16'(mask)};

  // Incrementing bursts of whole bus words, with one ID, to normal non-cacheable memory.
  assign {m_axi_awid, m_axi_awlock, m_axi_awprot, m_axi_arid, m_axi_arlock, m_axi_arprot} = '0;
  assign {m_axi_awsize, m_axi_arsize}   = {2{3'($clog2(BusBytes))}};
  assign {m_axi_awburst, m_axi_arburst} = {2{2'b01}};
  assign {m_axi_awcache, m_axi_arcache} = {2{4'b0010}};

  // AXI wants these low during a reset, and not only after it.
  assign {s_axil_bvalid, s_axil_rvalid, m_axi_arvalid, m_axi_awvalid, m_axi_wvalid} =
      {bvalid, rvalid, arvalid, awvalid, wvalid} & {5{aresetn}};

  // From power-up, so that the core's assertions never see its registers before a reset.
  // verilator lint_off PROCASSINIT
  logic core_rst_q = 1'b1;
  // verilator lint_on PROCASSINIT
  assign core_rst = core_rst_q;

  always_ff @(posedge clk_i) begin
    core_rst_q <= rst_i || stops;
    idle_q     <= rst_i || !busy;
  end

  always_comb begin
    if (read_failed) fault = ReadFailed;
    else if (write_failed) fault = WriteFailed;
    else if (read_outside || write_outside) fault = OutsideRegion;
    else fault = error_e'(aborts ? Aborted : None);
  end

  bt_registers #(.CoreId(CoreId)) u_registers (
    .clk_i, .rst_i, .start_o(start), .abort_o(aborts), .base_o(base), .size_o(given_size), .irq_o(irq),
    .busy_i(busy), .done_i(done), .stalled_i(waits || almost_full), .error_i(error), .passes_i(passes),
    .awvalid_i(s_axil_awvalid), .awready_o(s_axil_awready), .awaddr_i(s_axil_awaddr),
    .wvalid_i(s_axil_wvalid), .wready_o(s_axil_wready), .wdata_i(s_axil_wdata), .wstrb_i(s_axil_wstrb),
    .bvalid_o(bvalid), .bready_i(s_axil_bready), .bresp_o(s_axil_bresp),
    .arvalid_i(s_axil_arvalid), .arready_o(s_axil_arready), .araddr_i(s_axil_araddr),
    .rvalid_o(rvalid), .rready_i(s_axil_rready), .rdata_o(s_axil_rdata), .rresp_o(s_axil_rresp)
  );
  bt_dma_sequencer #(.Bytes(BusBytes), .CoreId(CoreId)) u_sequencer (
    .clk_i, .rst_i, .base_i(base), .size_i(size), .start_i(start), .fault_i(fault), .quiet_i(quiet),
    .busy_o(busy), .stops_o(stops), .done_o(done), .error_o(error),
    .finished_i(to_dma.finished && !core_rst), .stored_i(stored), .waits_o(waits), .passes_o(passes),
    .reads_o(reads), .command_o(command), .idle_i(reader_idle), .valid_i(valid), .data_i(data)
  );
  bt_dma_reader #(.Bytes(BusBytes)) u_reader (
    .clk_i, .rst_i, .base_i(base), .size_i(size), .start_i(reads), .command_i(command), .by_byte_i(by_byte),
    .stop_i(stops), .idle_o(reader_idle), .outside_o(read_outside), .failed_o(read_failed),
    .valid_o(valid), .ready_i(!(by_byte && to_dma.storing)), .target_o(target), .beat_o(beat), .mask_o(mask),
    .data_o(data), .arvalid_o(arvalid), .arready_i(m_axi_arready), .araddr_o(m_axi_araddr), .arlen_o(m_axi_arlen),
    .rvalid_i(m_axi_rvalid), .rready_o(m_axi_rready), .rdata_i(m_axi_rdata), .rerror_i(m_axi_rresp[1]),
    .rlast_i(m_axi_rlast)
  );
  // It is reset between runs, which drops whatever an error left in its queues.
  bt_dma_writer #(
    .Bytes(BusBytes), .Beat(Requantisers), .TileBeats((4 * OutLanes + Requantisers - 1) / Requantisers)
  ) u_writer (
    .clk_i, .rst_i(rst_i || idle_q), .base_i(base), .size_i(size), .results_i(to_dma), .almost_full_o(almost_full),
    .stop_i(stops), .quiet_o(quiet), .stored_o(stored), .outside_o(write_outside), .failed_o(write_failed),
    .awvalid_o(awvalid), .awready_i(m_axi_awready), .awaddr_o(m_axi_awaddr), .awlen_o(m_axi_awlen),
    .wvalid_o(wvalid), .wready_i(m_axi_wready), .wdata_o(m_axi_wdata), .wstrb_o(m_axi_wstrb), .wlast_o(m_axi_wlast),
    .bvalid_i(m_axi_bvalid), .bready_o(m_axi_bready), .berror_i(m_axi_bresp[1])
  );
endmodule
