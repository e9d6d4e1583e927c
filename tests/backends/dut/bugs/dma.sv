// An AXI4 master under ap_ctrl_hs: one burst reads the input, and another writes the output.
module dma (
  input  logic        ap_clk, ap_rst_n, ap_start,
  output logic        ap_done, ap_ready, ap_idle,
  output logic        m_axi_arvalid, m_axi_rready, m_axi_awvalid, m_axi_wvalid, m_axi_wlast, m_axi_bready,
  input  logic        m_axi_arready, m_axi_rvalid, m_axi_rlast, m_axi_awready, m_axi_wready, m_axi_bvalid,
  output logic [39:0] m_axi_araddr, m_axi_awaddr,
  output logic [7:0]  m_axi_arlen, m_axi_awlen,
  input  logic [31:0] m_axi_rdata,
  output logic [31:0] m_axi_wdata,
  output logic [3:0]  m_axi_wstrb
);
  `include "common.svh"
  `LAYER
  localparam int Idle = 0, Read = 1, Compute = 2, Write = 3, Done = 4;
  logic [2:0]  state;
  logic [95:0] x;
  logic [63:0] y;
  logic        second;
  int          sum;

  assign ap_idle      = (state == Idle && bug != 15) || (bug == 1 && state == Compute);
  assign ap_done      = state == Done;
  assign ap_ready     = state == Compute && bug != 2;
  assign m_axi_araddr = 40'h10_0000_0ff0 + (bug == 3 ? 8 : 0);
  assign m_axi_awaddr = 40'h2000 + (bug == 4 ? 4 : 0);
  assign {m_axi_arlen, m_axi_awlen, m_axi_rready, m_axi_bready} = {8'd2, 8'd1, 2'b11};
  assign m_axi_wdata  = second ? y[63:32] : y[31:0];
  assign m_axi_wlast  = second || bug == 5;
  assign m_axi_wstrb  = !second ? 4'hf : bug == 6 ? 4'h1 : bug == 12 ? 4'hf : 4'h3;

  always @(posedge ap_clk) begin
    if (m_axi_arready || bug == 7) m_axi_arvalid <= 1'b0;
    if (m_axi_awready) m_axi_awvalid <= 1'b0;
    if (m_axi_wvalid && (m_axi_wready || bug == 8)) {m_axi_wvalid, second} <= {!second, !second};
    if (bug == 13 && m_axi_awvalid && m_axi_awready) m_axi_wvalid <= 1'b1;
    if (bug == 14 && m_axi_wvalid && m_axi_wready && second) m_axi_awvalid <= 1'b1;
    case (state)
      Idle: if (ap_start) {state, m_axi_arvalid} <= {3'(Read), 1'b1};
      Read: begin
        if (m_axi_rvalid || bug == 9) x <= {m_axi_rdata, x[95:32]};
        if (m_axi_rlast && (m_axi_rvalid || bug == 10)) state <= Compute;
      end
      Compute: begin
        for (int o = 0; o < M; o++) begin
          sum = 0;
          for (int n = 0; n < N; n++) sum += product(x[8*n+:8], weights[N*o+n], bug);
          y[8*o+:8] <= `OUTPUT(sum, o);
        end
        {state, m_axi_awvalid, m_axi_wvalid, second} <= {3'(Write), bug != 14, bug != 13, 1'b0};
      end
      Write: if (m_axi_bvalid || (bug == 11 && second && m_axi_wready)) state <= Done;
      Done: state <= bug == 16 && ap_start ? 3'd5 : 3'(Idle);
      default: if (!ap_start) state <= Idle;
    endcase
    if (!ap_rst_n) {state, m_axi_arvalid, m_axi_awvalid, m_axi_wvalid} <= '0;
  end
endmodule
