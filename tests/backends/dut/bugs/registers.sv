// One layer, whose constants all arrive at run time, behind each of three buses.
module register_file (
  input  logic        clk, rst, write,
  input  logic [9:0]  write_at, read_at,
  input  logic [31:0] written,
  output logic [31:0] read,
  output logic [7:0]  fault
);
  `include "common.svh"
  logic [31:0] words[128];
  logic [63:0] y;
  logic        busy, done, enabled;
  int          o, sum;

  assign fault = bug;
  assign read  = read_at == 4 ? 32'(done) : read_at == 'h200 ? y[31:0] : y[63:32];

  always @(posedge clk) begin
    if (busy) begin
      sum = 0;
      for (int n = 0; n < N; n++) begin
        sum += product(8'(words[16+n/4] >> 8 * (n % 4)), 8'(words[32+(N*o+n)/4] >> 8 * ((N * o + n) % 4)), bug);
      end
      y[8*o+:8] <= requantize(biased(sum, words[64+o], bug), words[80+(bug == 21 ? 0 : o)],
                              bug == 22 ? words[96+o] & 7 : words[96+o], 5, bug);
      o <= o + 1;
      if (o == M - 1) {busy, done} <= 2'b01;
    end
    if (write) words[write_at[8:2]] <= written;
    if (write && write_at == 8) enabled <= written[0];
    if (write && write_at == 0 && enabled) {o, busy, done} <= {32'd0, 1'b1, bug == 23 && done};
    if (rst) {busy, done, enabled} <= '0;
  end
endmodule

module axi_lite (
  input  logic        aclk, aresetn, awvalid, wvalid, bready, arvalid, rready,
  input  logic [9:0]  awaddr, araddr,
  input  logic [31:0] wdata,
  output logic        awready, wready, bvalid, arready, rvalid,
  output logic [1:0]  bresp, rresp,
  output logic [31:0] rdata
);
  logic        has_address, has_data, write;
  logic [7:0]  bug;
  logic [9:0]  address;
  logic [31:0] data, read, read_q;

  assign {awready, wready, arready} = ~{has_address, has_data, rvalid && bug != 9};
  assign write = has_address && (has_data || bug == 1) && (!bvalid || bug == 8);
  assign {bresp, rresp} = {bug == 2 && address == 'h104, 3'd0};
  assign rdata = bug == 3 ? read : read_q;
  register_file file (aclk, !aresetn, write, bug == 4 ? awaddr : address, araddr, data, read, bug);

  always @(posedge aclk) begin
    if (bready || bug == 5) bvalid <= 1'b0;
    if (rready || bug == 6) rvalid <= 1'b0;
    if (awvalid && awready) {has_address, address} <= {1'b1, awaddr};
    if (wvalid && wready) {has_data, data} <= {1'b1, wdata};
    if (write) {has_address, has_data, bvalid} <= 3'b001;
    if (arvalid && arready) {rvalid, read_q} <= {1'b1, read};
    if (!aresetn) {has_address, has_data, bvalid, rvalid} <= {1'b0, bug == 7 && has_data, 2'b00};
  end
endmodule

module apb (
  input  logic        PCLK, PRESETn, PSEL, PENABLE, PWRITE,
  input  logic [9:0]  PADDR,
  input  logic [31:0] PWDATA,
  output logic        PREADY, PSLVERR,
  output logic [31:0] PRDATA
);
  logic [7:0]  bug;
  logic [31:0] read;
  logic        waited;
  register_file file (
    PCLK, !PRESETn, (PSEL || bug == 1) && PENABLE && PWRITE, PADDR, PADDR, PWDATA, read, bug
  );
  assign PREADY  = (waited || bug == 3) && !(bug == 2 && PADDR == 'h144);
  assign PSLVERR = bug == 4 && PADDR == 'h204;
  always @(posedge PCLK) {waited, PRDATA} <= {PSEL && PENABLE && !waited, PENABLE ? read : 32'd0};
endmodule

module wishbone (
  input  logic        wb_clk_i, wb_rst_i, wb_cyc_i, wb_stb_i, wb_we_i,
  input  logic [7:0]  wb_adr_i,
  input  logic [31:0] wb_dat_i,
  output logic        wb_ack_o,
  output logic [31:0] wb_dat_o
);
  logic [7:0]  bug;
  logic [31:0] read;
  register_file file (
    wb_clk_i, wb_rst_i, (wb_stb_i || bug == 1) && (wb_cyc_i || bug == 5) && wb_we_i, {wb_adr_i, 2'd0}, {wb_adr_i, 2'd0}, wb_dat_i, read, bug
  );
  always @(posedge wb_clk_i) begin
    wb_ack_o <= !wb_rst_i && wb_cyc_i && wb_stb_i && (!wb_ack_o || bug == 2) && !(bug == 3 && &wb_dat_i);
    if (wb_ack_o || bug != 4) wb_dat_o <= read;
  end
endmodule
