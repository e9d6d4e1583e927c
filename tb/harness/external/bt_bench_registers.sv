// An AXI4-Lite master. The bench sets an access up, raises `asked`, and waits for it to fall.
module bt_bench_registers (
  input  logic        aclk,
  input  logic        aresetn,
  output logic        s_axil_awvalid,
  input  logic        s_axil_awready,
  output logic [5:0]  s_axil_awaddr,
  output logic        s_axil_wvalid,
  input  logic        s_axil_wready,
  output logic [31:0] s_axil_wdata,
  output logic [3:0]  s_axil_wstrb,
  input  logic        s_axil_bvalid,
  output logic        s_axil_bready,
  input  logic [1:0]  s_axil_bresp,
  output logic        s_axil_arvalid,
  input  logic        s_axil_arready,
  output logic [5:0]  s_axil_araddr,
  input  logic        s_axil_rvalid,
  output logic        s_axil_rready,
  input  logic [31:0] s_axil_rdata,
  input  logic [1:0]  s_axil_rresp
);
  logic        asked   /*verilator public_flat_rw*/;
  logic        writes  /*verilator public_flat_rw*/;
  logic [5:0]  address /*verilator public_flat_rw*/;
  logic [31:0] given   /*verilator public_flat_rw*/;
  logic [31:0] value   /*verilator public_flat_rd*/;
  logic [1:0]  answer  /*verilator public_flat_rd*/;
  logic        begun_q;

  assign {s_axil_awaddr, s_axil_araddr, s_axil_wdata}  = {address, address, given};
  assign {s_axil_wstrb, s_axil_bready, s_axil_rready} = '1;

  always @(posedge aclk) begin
    begun_q <= asked;
    if (s_axil_awready) s_axil_awvalid <= 1'b0;
    if (s_axil_wready) s_axil_wvalid <= 1'b0;
    if (s_axil_arready) s_axil_arvalid <= 1'b0;
    if (asked && !begun_q) {s_axil_awvalid, s_axil_wvalid, s_axil_arvalid} <= {writes, writes, !writes};
    if (s_axil_bvalid || s_axil_rvalid || !aresetn) begin
      {asked, begun_q, s_axil_awvalid, s_axil_wvalid, s_axil_arvalid} <= '0;
      value  <= s_axil_rdata;
      answer <= writes ? s_axil_bresp : s_axil_rresp;
    end
  end
endmodule
