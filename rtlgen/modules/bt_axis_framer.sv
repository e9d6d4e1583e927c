// Makes each packet exactly one input tensor, so that a bad packet cannot shift those after it.
// A short one is filled with zeros and a long one is cut. Either sets error_o until a reset.
module bt_axis_framer #(
  parameter int unsigned           Tensors = 1,
  parameter logic [32*Tensors-1:0] Bytes   = 1   // of each tensor, the first in the lowest bits
) (
  input  logic       clk_i,
  input  logic       rst_i,
  input  logic       valid_i,
  output logic       ready_o,
  input  logic [7:0] byte_i,
  input  logic       last_i,
  output logic       valid_o,
  input  logic       ready_i,
  output logic [7:0] byte_o,  // follows its handshake by one cycle
  output logic       error_o
);
  function automatic int unsigned longest();
    longest = 1;
    for (int n = 0; n < Tensors; n++) if (Bytes[32*n+:32] > longest) longest = Bytes[32*n+:32];
  endfunction

  localparam int unsigned CountBits = $clog2(longest()) + 1;
  localparam int unsigned TensorBits = Tensors > 1 ? $clog2(Tensors) : 1;

  logic [CountBits-1:0]  count_q;  // two less than the bytes to go, so its sign marks the last
  logic [TensorBits-1:0] tensor_q, next_tensor;
  logic                  filling_q, cutting_q, ends, packet_ended;

  assign ends         = count_q[CountBits-1];
  assign packet_ended = filling_q || last_i;
  assign next_tensor  = tensor_q == TensorBits'(Tensors - 1) ? '0 : tensor_q + 1'b1;
  assign valid_o      = filling_q || (valid_i && !cutting_q);
  assign ready_o      = cutting_q || (ready_i && !filling_q);

  always_ff @(posedge clk_i) begin
    byte_o <= filling_q ? '0 : byte_i;
    if (valid_i && last_i) cutting_q <= 1'b0;
    if (filling_q || cutting_q) error_o <= 1'b1;

    if (valid_o && ready_i) begin
      filling_q <= packet_ended && !ends;
      cutting_q <= ends && !packet_ended;
      count_q   <= ends ? CountBits'(Bytes[32*next_tensor+:32] - 2) : count_q - 1'b1;
      if (ends) tensor_q <= next_tensor;
    end

    if (rst_i) begin
      {tensor_q, filling_q, cutting_q, error_o} <= '0;
      count_q <= CountBits'(Bytes[31:0] - 2);
    end
  end
endmodule
