// Runs the passes in order. Each starts when the one before has stored or sent its last result.
module bt_control #(
  parameter int unsigned PassBits = 1
) (
  input  logic                clk_i,
  input  logic                rst_i,
  input  logic                start_i,
  output logic                done_o,      // holds until start_i drops
  output logic                fetch_o,
  output logic [PassBits-1:0] pass_o,
  output logic                start_pass_o,
  input  logic                finished_i,  // for one cycle
  input  logic                loading_i,
  input  logic                is_last_i
);
  typedef enum logic [2:0] {
    Idle,
    Fetch,
    Decode,
    Start,
    Compute,
    Load,  // a stride can leave input that no output needs, but the stream must still give it up
    Done
  } state_e;

  state_e state_d, state_q;

  always_comb begin
    state_d = state_q;
    case (state_q)
      Idle:    if (start_i) state_d = Fetch;
      Fetch:   state_d = Decode;
      Decode:  state_d = Start;
      Start:   state_d = Compute;
      Compute: if (finished_i) state_d = Load;
      Load:    if (!loading_i) state_d = is_last_i ? Done : Fetch;
      Done:    if (!start_i) state_d = Idle;
      default: state_d = Idle;
    endcase
    if (rst_i) state_d = Idle;
  end

  always_ff @(posedge clk_i) begin
    state_q      <= state_d;
    fetch_o      <= state_d == Fetch || state_d == Decode;
    start_pass_o <= state_d == Start;
    done_o       <= state_d == Done;
    if (state_q == Idle) pass_o <= '0;
    else if (start_pass_o) pass_o <= pass_o + 1'b1;
  end
endmodule
