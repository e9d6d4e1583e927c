// A RISC-V system for simulation: PicoRV32, a bittrue core, one RAM that they share, and a console.
module soc;
  localparam int unsigned Interrupt = 3, CycleLimit = 20_000_000;

  logic        aclk = 1'b0, aresetn = 1'b0, irq, trap;
  int unsigned cycles = 0;

  // The CPU's bus.
  logic        awvalid, awready, wvalid, wready, bvalid, bready, arvalid, arready, rvalid, rready;
  logic        ram_write, console_write;
  logic [31:0] address, wdata, rdata, ram_rdata;
  logic [3:0]  wstrb;

  // The core's registers.
  logic        s_axil_awvalid, s_axil_awready, s_axil_wvalid, s_axil_wready, s_axil_bvalid;
  logic        s_axil_arvalid, s_axil_arready, s_axil_rvalid;
  logic [31:0] s_axil_rdata;

  // The core's master.
  logic        m_axi_awvalid, m_axi_awready, m_axi_wvalid, m_axi_wready, m_axi_wlast, m_axi_bvalid, m_axi_bready;
  logic        m_axi_arvalid, m_axi_arready, m_axi_rvalid, m_axi_rready, m_axi_rlast;
  logic [31:0] m_axi_awaddr, m_axi_araddr, m_axi_wdata, m_axi_rdata;
  logic [7:0]  m_axi_arlen;
  logic [3:0]  m_axi_wstrb;
  logic [1:0]  m_axi_bresp, m_axi_rresp;

  picorv32_axi #(.ENABLE_IRQ(1), .LATCHED_IRQ(~(32'd1 << Interrupt)), .BARREL_SHIFTER(1)) u_cpu (
    .clk(aclk), .resetn(aresetn), .trap, .irq(32'(irq) << Interrupt),
    .mem_axi_awvalid(awvalid), .mem_axi_awready(awready), .mem_axi_awaddr(address),
    .mem_axi_wvalid(wvalid), .mem_axi_wready(wready), .mem_axi_wdata(wdata), .mem_axi_wstrb(wstrb),
    .mem_axi_bvalid(bvalid), .mem_axi_bready(bready), .mem_axi_arvalid(arvalid), .mem_axi_arready(arready),
    .mem_axi_rvalid(rvalid), .mem_axi_rready(rready), .mem_axi_rdata(rdata),
    .mem_axi_araddr(), .mem_axi_awprot(), .mem_axi_arprot(), .eoi(), .trace_valid(), .trace_data(),
    .pcpi_valid(), .pcpi_insn(), .pcpi_rs1(), .pcpi_rs2(), .pcpi_wr('0), .pcpi_rd('0), .pcpi_wait('0), .pcpi_ready('0)
  );

  bittrue_core u_core (
    .s_axil_awaddr(address[5:0]), .s_axil_araddr(address[5:0]), .s_axil_wdata(wdata), .s_axil_wstrb(wstrb),
    .s_axil_bready(bready), .s_axil_rready(rready), .s_axil_bresp(), .s_axil_rresp(),
    .m_axi_awid(), .m_axi_awlen(), .m_axi_awsize(), .m_axi_awburst(), .m_axi_awlock(), .m_axi_awcache(),
    .m_axi_awprot(), .m_axi_arid(), .m_axi_arsize(), .m_axi_arburst(), .m_axi_arlock(), .m_axi_arcache(),
    .m_axi_arprot(), .m_axi_bid('0), .m_axi_rid('0), .*
  );

  soc_bus u_bus (.*);
  soc_ram #(.Base(32'h2000_0000), .Image("build/firmware.hex")) u_ram (.*);

  always #5 aclk = !aclk;

  always @(posedge aclk) begin
    cycles  <= cycles + 1;
    aresetn <= cycles >= 4;
    if (aresetn && console_write) begin
      if (!address[2]) $write("%c", wdata[7:0]);
      else if (wdata == '0) $finish;
      else $fatal(1, "the program failed");
    end
    if (aresetn && trap) $fatal(1, "the CPU trapped");
    if (cycles == CycleLimit) $fatal(1, "the program did not end");
  end
endmodule
