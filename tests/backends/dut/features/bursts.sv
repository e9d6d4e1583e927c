// Copies four bytes over a 16-bit AXI4 master, a byte a beat.
//   Burst 0, FIXED: a burst of two beats for each byte, of which the first write is rubbish.
//   Burst 2, WRAP:  one burst each way, from the byte First.
// burst.mem holds Burst, First, the beats less one, and a bug.
module bursts (
  input  logic        clk, rst, start,
  output logic        done,
  output logic        arvalid, rready, awvalid, wvalid, wlast, bready,
  input  logic        arready, rvalid, rlast, awready, wready, bvalid,
  output logic [15:0] araddr, awaddr, wdata,
  output logic [7:0]  arlen, awlen,
  output logic [2:0]  arsize, awsize,
  output logic [1:0]  arburst, awburst, wstrb,
  input  logic [15:0] rdata
);
  logic [7:0] chosen[4], x[4], beat, bug;
  logic [1:0] first, at, place;
  logic       fixed;
  initial $readmemh("burst.mem", chosen);

  assign {arburst, awburst, first} = {chosen[0][1:0], chosen[0][1:0], chosen[1][1:0]};
  assign {arlen, awlen, bug} = {chosen[2], chosen[2], chosen[3]};
  assign {arsize, awsize, rready, bready} = {6'd0, 2'b11};
  assign fixed  = arburst == 0;
  assign place  = fixed ? at : bug == 1 ? beat[1:0] : at + beat[1:0];
  assign araddr = {14'h3ff, at};  // the last four bytes of a 4 KB page
  assign awaddr = {14'h010, at};
  assign wlast  = beat == awlen;
  assign wdata  = {2{fixed && !wlast ? ~x[place] : x[place]}};
  assign wstrb  = bug == 2 ? 2'b11 : 2'b01 << place[0];

  always @(posedge clk) begin
    done <= 1'b0;
    if (arready) arvalid <= 1'b0;
    if (awready) awvalid <= 1'b0;
    if (start) {arvalid, at, beat} <= {1'b1, first, 8'd0};
    if (rvalid) begin
      x[place] <= rdata[8*place[0]+:8];
      if (bug == 3 && place[0]) x[place-2'd1] <= rdata[7:0];
      beat <= rlast ? '0 : beat + 1'b1;
      if (rlast) {awvalid, wvalid} <= 2'b11;
    end
    if (wvalid && wready) {wvalid, beat} <= wlast ? '0 : {1'b1, beat + 1'b1};
    if (bvalid) {done, arvalid, at} <= fixed && at != 3 ? {2'b01, at + 1'b1} : {2'b10, at};
    if (rst) {done, arvalid, awvalid, wvalid} <= '0;
  end
endmodule
