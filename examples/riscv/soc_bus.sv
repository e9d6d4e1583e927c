// The CPU's interconnect. The top two address bits choose the RAM, the core's registers or the console.
//
// It relies on how PicoRV32 uses AXI4-Lite: one access at a time, with the same address on both
// channels until the answer comes, and a write's address and data offered together.
module soc_bus (
  input  logic        aclk,
  input  logic        aresetn,
  input  logic [31:0] address,
  input  logic        awvalid, wvalid, arvalid,
  output logic        awready, wready, arready, bvalid, rvalid,
  output logic [31:0] rdata,
  output logic        s_axil_awvalid, s_axil_wvalid, s_axil_arvalid,
  input  logic        s_axil_awready, s_axil_wready, s_axil_arready, s_axil_bvalid, s_axil_rvalid,
  input  logic [31:0] s_axil_rdata,
  output logic        ram_write, console_write,  // these two slaves take one cycle
  input  logic [31:0] ram_rdata
);
  logic to_ram, to_core, written_q, read_q;

  assign to_ram        = address[31:30] == 2'b00;
  assign to_core       = address[31:30] == 2'b01;
  assign ram_write     = awvalid && to_ram;
  assign console_write = awvalid && address[31];

  assign {s_axil_awvalid, s_axil_wvalid, s_axil_arvalid} = to_core ? {awvalid, wvalid, arvalid} : '0;
  assign {awready, wready, arready} = to_core ? {s_axil_awready, s_axil_wready, s_axil_arready} : '1;
  assign bvalid = s_axil_bvalid || written_q;
  assign rvalid = s_axil_rvalid || read_q;
  assign rdata  = to_core ? s_axil_rdata : ram_rdata;

  always_ff @(posedge aclk) begin
    written_q <= aresetn && awvalid && !to_core;
    read_q    <= aresetn && arvalid && !to_core;
  end
endmodule
