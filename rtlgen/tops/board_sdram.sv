  localparam int unsigned BusBytes = ${bus_bytes}, WordBytes = ${word_bytes}, AddrBits = ${address_bits};
  localparam int unsigned RegisterMemory = 8;

  typedef struct packed {
    logic                   write;
    logic [AddrBits-1:0]    address;
    logic [WordBytes-1:0]   strobes;
    logic [8*WordBytes-1:0] data;
  } request_t;

  // HELLO resets all but the SDRAM's controller, and for long enough that no read is left in it.
  logic [8:0] resetting_q;
  logic       in_reset;
  assign in_reset = resetting_q[8];
  always_ff @(posedge clk) resetting_q <= core_rst ? '1 : resetting_q - 9'(in_reset);

  logic                   runs_q, tests_q, ran, tested, irq, register_waits, sdram_waits;
  logic                   awvalid, awready, wvalid, wready, bvalid, bready, arvalid, arready, rvalid, rready, rlast;
  logic                   lite_awvalid, lite_awready, lite_wvalid, lite_wready, lite_bvalid;
  logic                   lite_arvalid, lite_arready, lite_rvalid, core_asks, host_asks, accepts, answers;
  logic [3:0]             lite_wstrb;
  logic [5:0]             lite_awaddr, lite_araddr;
  logic [7:0]             awlen, arlen, register_byte, sdram_byte;
  logic [31:0]            awaddr, araddr, lite_wdata, lite_rdata, finished_passes;
  logic [BusBytes-1:0]    wstrb;
  logic [8*BusBytes-1:0]  wdata, rdata;
  logic [8*WordBytes-1:0] answer;
  logic [32:0]            unused_axi;
  logic                   unused_shell;
  request_t               from_core, from_host, request;

  // RUN's first_word is 0 for the core, or 1 or 2 for the memory tester to fill or verify.
  always_ff @(posedge clk) begin
    runs_q     <= start && passes[1:0] == '0;
    tests_q    <= start && passes[1:0] != '0;
    host_waits <= register_waits || sdram_waits;
  end

  assign pad_clk      = clk;
  assign sdram_clk    = shifted;
  assign done         = ran || tested;
  assign host_byte    = host.select[RegisterMemory] ? register_byte : sdram_byte;
  assign request      = host_asks ? from_host : from_core;
  assign unused_shell = ^{in_byte, passes, ImageFolder};
  assign {in_ready, in_last, out_valid, out_byte, unused_out_last} = '0;

  ${core} u_core (
    .aclk(clk), .aresetn(!in_reset), .irq,
    .s_axil_awvalid(lite_awvalid), .s_axil_awready(lite_awready), .s_axil_awaddr(lite_awaddr),
    .s_axil_wvalid(lite_wvalid), .s_axil_wready(lite_wready), .s_axil_wdata(lite_wdata), .s_axil_wstrb(lite_wstrb),
    .s_axil_bvalid(lite_bvalid), .s_axil_bready(1'b1), .s_axil_bresp(unused_axi[1:0]),
    .s_axil_arvalid(lite_arvalid), .s_axil_arready(lite_arready), .s_axil_araddr(lite_araddr),
    .s_axil_rvalid(lite_rvalid), .s_axil_rready(1'b1), .s_axil_rdata(lite_rdata), .s_axil_rresp(unused_axi[3:2]),
    .m_axi_awvalid(awvalid), .m_axi_awready(awready), .m_axi_awaddr(awaddr), .m_axi_awlen(awlen),
    .m_axi_awid(unused_axi[4]), .m_axi_awsize(unused_axi[7:5]), .m_axi_awburst(unused_axi[9:8]),
    .m_axi_awlock(unused_axi[10]), .m_axi_awcache(unused_axi[14:11]), .m_axi_awprot(unused_axi[17:15]),
    .m_axi_wvalid(wvalid), .m_axi_wready(wready), .m_axi_wdata(wdata), .m_axi_wstrb(wstrb), .m_axi_wlast(unused_axi[18]),
    .m_axi_bvalid(bvalid), .m_axi_bready(bready), .m_axi_bid(1'b0), .m_axi_bresp(2'b00),
    .m_axi_arvalid(arvalid), .m_axi_arready(arready), .m_axi_araddr(araddr), .m_axi_arlen(arlen),
    .m_axi_arid(unused_axi[19]), .m_axi_arsize(unused_axi[22:20]), .m_axi_arburst(unused_axi[24:23]),
    .m_axi_arlock(unused_axi[25]), .m_axi_arcache(unused_axi[29:26]), .m_axi_arprot(unused_axi[32:30]),
    .m_axi_rvalid(rvalid), .m_axi_rready(rready), .m_axi_rid(1'b0), .m_axi_rdata(rdata), .m_axi_rresp(2'b00),
    .m_axi_rlast(rlast)
  );
  bt_link_to_axil u_registers (
    .clk_i(clk), .rst_i(in_reset), .selected_i(host.select[RegisterMemory]), .byte_address_i(host.word[5:0]),
    .write_i(host.write), .byte_i(host.data[7:0]), .byte_o(register_byte), .waits_o(register_waits),
    .start_i(runs_q), .done_o(ran), .passes_o(finished_passes), .irq_i(irq),
    .awvalid_o(lite_awvalid), .awready_i(lite_awready), .awaddr_o(lite_awaddr), .bvalid_i(lite_bvalid),
    .wvalid_o(lite_wvalid), .wready_i(lite_wready), .wdata_o(lite_wdata), .wstrb_o(lite_wstrb),
    .arvalid_o(lite_arvalid), .arready_i(lite_arready), .araddr_o(lite_araddr),
    .rvalid_i(lite_rvalid), .rdata_i(lite_rdata)
  );
  bt_axi_to_sdram #(.BusBytes(BusBytes), .WordBytes(WordBytes), .AddrBits(AddrBits)) u_bursts (
    .clk_i(clk), .rst_i(in_reset), .awvalid_i(awvalid), .awready_o(awready), .awaddr_i(awaddr), .awlen_i(awlen),
    .wvalid_i(wvalid), .wready_o(wready), .wdata_i(wdata), .wstrb_i(wstrb), .bvalid_o(bvalid), .bready_i(bready),
    .arvalid_i(arvalid), .arready_o(arready), .araddr_i(araddr), .arlen_i(arlen),
    .rvalid_o(rvalid), .rready_i(rready), .rdata_o(rdata), .rlast_o(rlast),
    .valid_o(core_asks), .ready_i(accepts && !host_asks), .write_o(from_core.write), .address_o(from_core.address),
    .strobes_o(from_core.strobes), .data_o(from_core.data), .valid_i(answers), .data_i(answer)
  );
  bt_sdram_host #(
    .WordBytes(WordBytes), .AddrBits(AddrBits), .DescriptionBytes(${description_bytes}),
    .Description(${description})
  ) u_host (
    .clk_i(clk), .rst_i(in_reset), .host_i(host), .byte_o(sdram_byte), .waits_o(sdram_waits),
    .start_i(tests_q), .verifies_i(passes[1]), .done_o(tested), .passes_i(finished_passes),
    .valid_o(host_asks), .ready_i(accepts), .write_o(from_host.write), .address_o(from_host.address),
    .strobes_o(from_host.strobes), .data_o(from_host.data), .valid_i(answers), .data_i(answer)
  );
  bt_sdram #(
${sdram_parameters}
  ) u_sdram (
    .clk_i(clk), .rst_i(rst), .valid_i((core_asks || host_asks) && !in_reset), .ready_o(accepts),
    .write_i(request.write), .address_i(request.address), .strobes_i(request.strobes), .data_i(request.data),
    .valid_o(answers), .data_o(answer), .*
  );
