// A RAM with two ports: a plain one for the CPU, and an AXI4 slave that takes one burst each way at a time.
module soc_ram #(
  parameter int unsigned AddrBits = 18,
  parameter logic [31:0] Base     = '0,  // on the AXI4 port, which answers DECERR elsewhere
  parameter              Image    = ""
) (
  input  logic        aclk,
  input  logic        aresetn,
  input  logic [31:0] address,
  input  logic        ram_write,
  input  logic [31:0] wdata,
  input  logic [3:0]  wstrb,
  output logic [31:0] ram_rdata,
  input  logic        m_axi_awvalid, m_axi_wvalid, m_axi_wlast, m_axi_bready, m_axi_arvalid, m_axi_rready,
  output logic        m_axi_awready, m_axi_wready, m_axi_bvalid, m_axi_arready, m_axi_rvalid, m_axi_rlast,
  input  logic [31:0] m_axi_awaddr, m_axi_araddr, m_axi_wdata,
  input  logic [7:0]  m_axi_arlen,
  input  logic [3:0]  m_axi_wstrb,
  output logic [31:0] m_axi_rdata,
  output logic [1:0]  m_axi_bresp, m_axi_rresp
);
  logic [7:0]  bytes[2**AddrBits];
  logic [31:0] read_address_q, write_address_q;
  logic [8:0]  reads_left_q;

  initial $readmemh(Image, bytes);

  function automatic logic [AddrBits-1:0] index(logic [31:0] word_address, int lane);
    return {word_address[AddrBits-1:2], 2'(lane)};
  endfunction

  function automatic logic [1:0] response(logic [31:0] bus_address);
    return bus_address[31:AddrBits] == Base[31:AddrBits] ? 2'b00 : 2'b11;
  endfunction

  assign m_axi_arready = reads_left_q == '0;
  assign m_axi_awready = !m_axi_wready && !m_axi_bvalid;

  always @(posedge aclk) begin
    for (int n = 0; n < 4; n++) begin
      ram_rdata[8*n+:8] <= bytes[index(address, n)];
      if (ram_write && wstrb[n]) bytes[index(address, n)] <= wdata[8*n+:8];
    end

    if (m_axi_arvalid && m_axi_arready) {read_address_q, reads_left_q} <= {m_axi_araddr, m_axi_arlen + 9'd1};
    if (m_axi_rready) m_axi_rvalid <= 1'b0;
    if (reads_left_q != '0 && (m_axi_rready || !m_axi_rvalid)) begin
      for (int n = 0; n < 4; n++) m_axi_rdata[8*n+:8] <= bytes[index(read_address_q, n)];
      m_axi_rvalid   <= 1'b1;
      m_axi_rlast    <= reads_left_q == 1;
      m_axi_rresp    <= response(read_address_q);
      read_address_q <= read_address_q + 4;
      reads_left_q   <= reads_left_q - 1'b1;
    end

    if (m_axi_awvalid && m_axi_awready) begin
      write_address_q <= m_axi_awaddr;
      m_axi_bresp     <= response(m_axi_awaddr);
      m_axi_wready    <= 1'b1;
    end
    if (m_axi_bready) m_axi_bvalid <= 1'b0;
    if (m_axi_wvalid && m_axi_wready) begin
      for (int n = 0; n < 4; n++) begin
        if (m_axi_wstrb[n] && m_axi_bresp == '0) bytes[index(write_address_q, n)] <= m_axi_wdata[8*n+:8];
      end
      write_address_q <= write_address_q + 4;
      if (m_axi_wlast) {m_axi_wready, m_axi_bvalid} <= 2'b01;
    end

    if (!aresetn) {reads_left_q, m_axi_rvalid, m_axi_wready, m_axi_bvalid} <= '0;
  end
endmodule
