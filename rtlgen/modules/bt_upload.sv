// Deals the bytes that follow a reset out to the writable memories, in order. Each memory's bytes
// come after a four-byte header, low byte first: their number, at least one, less two.
module bt_upload #(
  parameter int unsigned Memories = 1
) (
  input  logic                clk_i,
  input  logic                rst_i,
  input  logic                valid_i,
  input  logic [7:0]          byte_i,
  output logic [Memories-1:0] write_o
);
  logic [Memories-1:0] target_q;  // one-hot
  logic [4:0]          phase_q;   // one-hot: four header bytes, then the contents
  logic [31:0]         count_q;

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      target_q <= Memories'(1);
      phase_q  <= 5'd1;
    end else if (valid_i && !phase_q[4]) begin
      count_q <= {byte_i, count_q[31:8]};
      phase_q <= phase_q << 1;
    end else if (valid_i) begin
      count_q <= count_q - 1;
      if (count_q[31]) begin
        target_q <= target_q << 1;
        phase_q  <= 5'd1;
      end
    end
  end

  assign write_o = valid_i && phase_q[4] ? target_q : '0;
endmodule
