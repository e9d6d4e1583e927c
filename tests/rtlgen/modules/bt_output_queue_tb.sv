// A source that sees filling_o only after a pipeline's delay, and a sink that stalls for long
// stretches. Every byte must come out once, in order, with its last flag.
module bench;
  localparam int Beat = 4, Delay = 286, Cycles = 40000;  // two tiles of 128 lanes, and 30 stages

  logic clk = 0, rst = 1, ready = 0, last_in = 0, filling, valid, last;
  logic [Beat-1:0] mask = '0;
  logic [Beat-1:0][7:0] bytes;
  logic [Delay-1:0] filled = '0;
  logic [7:0] value;
  logic [8:0] expected[$];
  logic was_filling = 0;
  int cycle = 0;

  always #1 clk = !clk;

  bt_output_queue #(.Beat(Beat)) dut (
    .clk_i(clk), .rst_i(rst), .mask_i(mask), .bytes_i(bytes), .last_i(last_in),
    .filling_o(filling), .valid_o(valid), .ready_i(ready), .byte_o(value), .last_o(last)
  );

  always @(posedge clk) begin
    cycle <= cycle + 1;
    rst   <= cycle < 3;
    ready <= cycle > Cycles - 5000 || (cycle % 4000 > 1000 && $urandom_range(3) != 0);
    if (!rst) begin
      filled      <= {filled[Delay-2:0], filling};
      was_filling <= was_filling || filling;
      mask        <= filled[Delay-1] || cycle > Cycles - 5000 ? '0 : '1 >> $urandom_range(Beat - 1);
      bytes       <= $urandom;
      last_in     <= $urandom_range(7) == 0;
      if (valid && ready) begin
        assert (expected.size() > 0 && {last, value} == expected[0]) else $fatal(1, "wrong byte");
        void'(expected.pop_front());
      end
      for (int n = 0; n < Beat; n++)
        if (mask[n]) expected.push_back({last_in && mask >> (n + 1) == 0, bytes[n]});
    end
    if (cycle == Cycles) begin
      assert (expected.size() == 0 && was_filling) else $fatal(1, "bytes were left, or none waited");
      $display("PASS");
      $finish;
    end
  end
endmodule
