// Feeds bt_requant one vector a cycle, and checks each result ten cycles later.
module bench;
  localparam int Count = 4000, Latency = 10;

  typedef struct packed {logic [31:0] sum, bias, multiplier, shift, result;} vector_t;
  vector_t vectors[Count], given;
  logic clk = 0;
  logic [7:0] value;
  int cycle = 0;

  initial $readmemh("vectors.mem", vectors);
  always #1 clk = !clk;
  assign given = vectors[cycle%Count];

  bt_requant dut (
    .clk_i(clk), .sum_i(given.sum), .bias_i(given.bias), .multiplier_i(given.multiplier[30:0]),
    .shift_i(given.shift[7:0]), .zero_point_i(8'sd3), .low_i(-8'sd120), .high_i(8'sd125),
    .value_o(value), .product_o()
  );

  always @(posedge clk) begin
    cycle <= cycle + 1;
    if (cycle >= Latency && value !== vectors[cycle-Latency].result[7:0])
      $fatal(1, "wrong result %0d for vector %0d", $signed(value), cycle - Latency);
    if (cycle == Count + Latency - 1) begin
      $display("PASS: %0d sums", Count);
      $finish;
    end
  end
endmodule
