// The top of a simulation of a design with AXI4-Stream ports, which cocotbext-axi drives.
// The macros are those of memory/bt_bench.sv, and BT_STREAM_BYTES if the streams have TKEEP.
module bt_bench;
`ifdef BT_STREAM_BYTES
  localparam int unsigned Bytes = `BT_STREAM_BYTES;
  logic [Bytes-1:0] s_axis_tkeep /*verilator public_flat_rw*/;
  logic [Bytes-1:0] m_axis_tkeep /*verilator public_flat_rd*/;
`ifdef BT_WRITABLE
  logic [Bytes-1:0] s_cfg_tkeep  /*verilator public_flat_rw*/;
`endif
`else
  localparam int unsigned Bytes = 1;
  wire m_axis_tkeep = 1'b1;
`endif
  typedef logic [8*Bytes-1:0] data_t;

  logic        clk           /*verilator public_flat_rw*/ = 1'b0;
  logic        rst           /*verilator public_flat_rw*/ = 1'b1;
  logic        s_axis_tvalid /*verilator public_flat_rw*/ = 1'b0;
  logic        s_axis_tready /*verilator public_flat_rd*/;
  data_t       s_axis_tdata  /*verilator public_flat_rw*/;
  logic        s_axis_tlast  /*verilator public_flat_rw*/;
  logic        m_axis_tvalid /*verilator public_flat_rd*/;
  logic        m_axis_tready /*verilator public_flat_rw*/ = 1'b0;
  data_t       m_axis_tdata  /*verilator public_flat_rd*/;
  logic        m_axis_tlast  /*verilator public_flat_rd*/;
  logic        frame_error   /*verilator public_flat_rd*/;
  int unsigned state         /*verilator public_flat_rd*/;
  int unsigned passes        /*verilator public_flat_rd*/;

`ifdef BT_WRITABLE
  logic        s_cfg_tvalid  /*verilator public_flat_rw*/ = 1'b0;
  logic        s_cfg_tready  /*verilator public_flat_rd*/;
  data_t       s_cfg_tdata   /*verilator public_flat_rw*/;
  logic        s_cfg_tlast   /*verilator public_flat_rw*/;
`else
  wire s_cfg_tvalid = 1'b0, s_cfg_tready = 1'b0;
`endif

  `BT_DESIGN dut (.aclk(clk), .aresetn(!rst), .*);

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

  // Python is woken only on `busy` cycles. It sets flags for which of its two sides want a beat.
  logic        sending   /*verilator public_flat_rw*/ = 1'b0;
  logic        uploading /*verilator public_flat_rw*/ = 1'b0;
  logic        receiving /*verilator public_flat_rw*/ = 1'b0;
  logic        busy      /*verilator public_flat_rd*/;
  int unsigned sent      /*verilator public_flat_rd*/;
  int unsigned uploaded  /*verilator public_flat_rd*/;
  int unsigned received  /*verilator public_flat_rd*/;

  assign busy = (s_axis_tvalid ? s_axis_tready : sending)
             || (s_cfg_tvalid ? s_cfg_tready : uploading)
             || (m_axis_tvalid && (m_axis_tready || receiving));

  always_ff @(posedge clk) begin
    sent     <= rst ? 0 : sent + 32'(s_axis_tvalid && s_axis_tready);
    uploaded <= rst ? 0 : uploaded + 32'(s_cfg_tvalid && s_cfg_tready);
    received <= rst ? 0 : received + 32'(m_axis_tvalid && m_axis_tready);
  end

  bt_bench_monitor #(.Width(9 * Bytes + 1)) monitor (
    .clk_i(clk), .rst_i(rst), .valid_i(m_axis_tvalid), .ready_i(m_axis_tready),
    .beat_i({m_axis_tlast, m_axis_tkeep, m_axis_tdata})
  );
endmodule
