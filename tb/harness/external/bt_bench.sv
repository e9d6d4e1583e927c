// The top of a simulation: a programmable core, its external memory, and a register port.
// The macros are those of harness/memory/bt_bench.sv.
module bt_bench #(
  parameter int unsigned XAddressBits = 20,
  parameter int unsigned BusBytes     = 8
);
  logic        clk            /*verilator public_flat_rw*/ = 1'b0;
  logic        rst            /*verilator public_flat_rw*/ = 1'b1;
  logic [31:0] base           /*verilator public_flat_rw*/;
  logic [31:0] size           /*verilator public_flat_rw*/;
  logic [31:0] read_latency   /*verilator public_flat_rw*/;
  logic [31:0] write_latency  /*verilator public_flat_rw*/;
  logic [7:0]  stall_chance   /*verilator public_flat_rw*/ = '0;
  logic [31:0] failing_read   /*verilator public_flat_rw*/ = '0;
  logic [31:0] failing_write  /*verilator public_flat_rw*/ = '0;
  logic [31:0] words_read     /*verilator public_flat_rd*/;
  logic [31:0] bursts_written /*verilator public_flat_rd*/;
  logic        busy           /*verilator public_flat_rd*/;
  logic        irq            /*verilator public_flat_rd*/;
  int unsigned state          /*verilator public_flat_rd*/;
  int unsigned passes         /*verilator public_flat_rd*/;
  int unsigned memory_bytes   /*verilator public_flat_rd*/ = 2 ** XAddressBits;

  logic                  aclk, aresetn;
  logic                  s_axil_awvalid, s_axil_awready, s_axil_wvalid, s_axil_wready, s_axil_bvalid, s_axil_bready,
                         s_axil_arvalid, s_axil_arready, s_axil_rvalid, s_axil_rready, m_axi_awvalid, m_axi_awready,
                         m_axi_awid, m_axi_awlock, m_axi_wvalid, m_axi_wready, m_axi_wlast, m_axi_bvalid,
                         m_axi_bready, m_axi_bid, m_axi_arvalid, m_axi_arready, m_axi_arid, m_axi_arlock,
                         m_axi_rvalid, m_axi_rready, m_axi_rid, m_axi_rlast;
  logic [5:0]            s_axil_awaddr, s_axil_araddr;
  logic [31:0]           s_axil_wdata, s_axil_rdata, m_axi_awaddr, m_axi_araddr;
  logic [3:0]            s_axil_wstrb, m_axi_awcache, m_axi_arcache;
  logic [1:0]            s_axil_bresp, s_axil_rresp, m_axi_awburst, m_axi_bresp, m_axi_arburst, m_axi_rresp;
  logic [7:0]            m_axi_awlen, m_axi_arlen;
  logic [2:0]            m_axi_awsize, m_axi_awprot, m_axi_arsize, m_axi_arprot;
  logic [8*BusBytes-1:0] m_axi_wdata, m_axi_rdata;
  logic [BusBytes-1:0]   m_axi_wstrb;

  assign aclk    = clk;
  assign aresetn = !rst;

  `BT_DESIGN dut (.*);
  bt_axi_memory #(.BusBytes(BusBytes), .AddrBits(XAddressBits)) memory (.*);
  bt_bench_registers registers (.*);

`ifdef BT_STATE
  assign state = 32'(dut.`BT_STATE);
`endif
`ifdef BT_PASS
  assign passes = 32'(dut.`BT_PASS);
`endif

`ifdef BT_PROBE
  bt_bench_probe #(.Lanes(`BT_PROBE_LANES)) probe (
    .clk_i(clk), .mask_i(dut.`BT_PROBE.mask_q), .bytes_i(dut.`BT_PROBE.bytes_i)
  );
`endif
endmodule
